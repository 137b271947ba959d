import pytest

from cfgdecode import limits


@pytest.fixture(params=["roomy", "starved"])
def any_cache(request, monkeypatch):
    """Runs a test twice: the second time, tables are dropped as often as possible."""
    if request.param == "starved":
        monkeypatch.setattr(limits, "cache_bytes", 0)
