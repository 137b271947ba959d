"""The JSON value of a text that is still being written."""

import json
import re
from typing import Any

import jiter

from cfgdecode.errors import Error

_OPEN_NUMBER = re.compile(r"(?<![\w.+-])[-\d][\d.eE+-]*\Z")
_NO_VALUE_YET = re.compile(r"\s*(t|tr|tru|f|fa|fal|fals|n|nu|nul|)")


def partial_value(text: str, is_complete: bool) -> Any:
    """An open string, array or object counts as far as it goes, and an open key or number not yet.

    So a later value only ever adds to an earlier one. It is None until a value has begun.
    """
    try:
        if is_complete:
            return json.loads(text)
        is_in_string = re.sub(r"\\.", "", text).count('"') % 2
        known = text if is_in_string else _OPEN_NUMBER.sub("", text)
        if _NO_VALUE_YET.fullmatch(known):
            return None
        return jiter.from_json(known.encode(), partial_mode="trailing-strings")
    except ValueError as error:
        raise Error(f"the text so far is not JSON, so it has no partial value: {error}") from None
