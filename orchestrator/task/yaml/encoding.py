"""A file's bytes as text, however an editor saved them."""

import json
import re
from pathlib import Path

from orchestrator.task.load.problems import refusal
from orchestrator.task.sections.types import unwritable


def read_text(path: Path, max_bytes: int) -> str:
    """The text, with plain newlines and no byte-order mark. Raises InputError."""
    try:
        with path.open("rb") as file:
            data = file.read(max_bytes + 1)
    except OSError as error:
        raise refusal(str(path), (), f"cannot be read ({error.strerror}); check the path") from None
    if len(data) > max_bytes:
        raise refusal(
            str(path),
            (),
            f"this is larger than the limit of {max_bytes // 1024} KiB; "
            "keep long material in the workspace, and point to it from the goal",
        )
    text = _tidied(_decoded(data, path))
    if found := unwritable(text):
        line = text.count("\n", 0, found.start()) + 1
        raise refusal(
            f"{path}:{line}",
            (),
            f"this line holds the control character U+{ord(found[0]):04X}; "
            "remove it, and save the file as plain text in UTF-8",
        )
    return text


def _decoded(data: bytes, path: Path) -> str:
    # Decoded as plain UTF-8, a mark counts toward an error's offset. `_tidied` removes it.
    encoding = json.detect_encoding(data).removesuffix("-sig")
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        # Any bytes decode as Windows-1252, so a guess would garble Cyrillic or Japanese silently.
        before = data[: error.start].decode(encoding)
        line = len(re.findall(r"\r\n?|\n", before)) + 1
        raise refusal(
            f"{path}:{line}",
            (),
            f"byte 0x{data[error.start]:02X} is not {encoding.upper()} text; the file may be in "
            "an older encoding such as Windows-1252. Save it as UTF-8",
        ) from None


def _tidied(text: str) -> str:
    # Files that were joined have marks in the middle, and DOS tools end a file with Ctrl-Z.
    text = re.sub(r"\r\r\n|\r\n?", "\n", text).removesuffix("\x1a")
    return re.sub(r"(?m)^\ufeff+", "", text)
