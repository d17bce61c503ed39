"""The calls and answers that cross a link: JSON, in which bytes are allowed too."""

import base64
import json
from typing import Any

_BYTES = "\0"  # a key that cannot be a path


def encode(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":"), default=_wrap).encode()


def decode(data: bytes) -> Any:
    return json.loads(data, object_hook=_unwrap)


def _wrap(data: bytes) -> dict[str, str]:
    return {_BYTES: base64.b64encode(data).decode()}


def _unwrap(found: dict[str, Any]) -> object:
    return base64.b64decode(found[_BYTES]) if _BYTES in found else found
