"""Reads a text file that a person wrote: a task, a goal, a note, a lesson or a skill."""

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
        if len(data) > max_bytes:
            raise refusal(
                str(path),
                (),
                f"this is larger than the limit of {max_bytes // 1024} KiB; "
                "keep long material in a file in the workspace, and refer to that file",
            )
        text = data.decode(json.detect_encoding(data))  # UTF-8, UTF-16 or UTF-32
    except OSError as error:
        raise refusal(str(path), (), f"cannot be read ({error.strerror}); check the path") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise refusal(
            f"{path}:{line}",
            (),
            f"byte 0x{error.object[error.start]:02X} is not {error.encoding.upper()} text; the "
            "file may be in an older encoding such as Windows-1252. Save it as UTF-8",
        ) from None
    # Joining files on Windows leaves byte-order marks in the middle, and a Ctrl-Z at the end.
    text = re.sub(r"(?m)^\ufeff+|\x1a\Z", "", re.sub(r"\r\r\n|\r\n?", "\n", text))
    if found := unwritable(text):
        line = text.count("\n", 0, found.start()) + 1
        raise refusal(
            f"{path}:{line}",
            (),
            f"this line holds the control character U+{ord(found[0]):04X}; "
            "remove it, and save the file as plain text in UTF-8",
        )
    return text
