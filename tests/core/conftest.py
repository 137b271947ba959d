import pytest

from cfgdecode._core import limits


@pytest.fixture(params=["roomy", "starved"])
def any_cache(request):
    """Runs a test twice: the second time, tables are dropped as often as possible."""
    usual = limits.cache_bytes
    limits.cache_bytes = usual if request.param == "roomy" else 0
    yield
    limits.cache_bytes = usual
