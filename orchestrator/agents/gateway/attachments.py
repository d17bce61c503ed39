"""The tokens in a picture or a PDF, which have little to do with its bytes."""

import base64
import io
import logging

from orchestrator.models.wire import Json

_PICTURE = 8000  # at most: providers scale a picture down
_PAGE = 8000  # as a picture and as text; a third of it, which is a thread's guess, is about usual
_PICTURE_TYPES = ("image", "input_image", "image_url")
_PDF = "JVBERi"  # `%PDF` in base64

logging.getLogger("pypdf").setLevel(logging.CRITICAL)  # an agent's flawed file is no news to a user


def may_be_in(item: bytes) -> bool:
    """A quick test, which spares most items from being decoded."""
    return b"image" in item or _PDF.encode() in item


def tokens(part: Json) -> int | None:
    """None if this part of a message is neither, or cannot be read."""
    if part.get("type") in _PICTURE_TYPES:
        return _PICTURE
    return _pages(_inline_file(part)) * _PAGE or None


def _inline_file(part: Json) -> str:
    match part:
        case (
            {"type": "document", "source": {"type": "base64", "data": str(data)}}
            | {"type": "input_file", "file_data": str(data)}
            | {"type": "file", "file": {"file_data": str(data)}}
        ):
            return data.rpartition(",")[2]  # it may be a data: address
    return ""


def _pages(encoded: str) -> int:
    if not encoded.startswith(_PDF):
        return 0
    from pypdf import PdfReader

    try:
        return len(PdfReader(io.BytesIO(base64.b64decode(encoded))).pages)
    except Exception:  # a damaged file can raise anything
        return 0
