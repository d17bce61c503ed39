"""Reads the file that `note.initial` names."""

from orchestrator.errors import InputError
from orchestrator.support.text import size
from orchestrator.task.schema import Task
from orchestrator.task.text_file import read_text

_LARGEST_FILE = 1 << 20
_BYTES_PER_TOKEN = 4
_ADDED_LINES = 2000  # bytes, so that a file from another run's notes/ fits with its measured lines


def read_initial_note(task: Task) -> str:
    """Empty if the task has none. Raises InputError."""
    path = task.note.initial
    if path is None:
        return ""
    if not path.is_file():
        raise InputError(f"note.initial must be a text file, and {path} is not. Check the path.")
    lines = read_text(path, _LARGEST_FILE).splitlines()
    text = "\n".join(map(str.rstrip, lines)).strip()
    if not text:
        raise InputError(f"note.initial ({path}) is empty. Write the note, or remove the key.")
    if size(text) > task.note.max_tokens * _BYTES_PER_TOKEN + _ADDED_LINES:
        raise InputError(
            f"note.initial ({path}) has about {size(text) // _BYTES_PER_TOKEN:,} tokens, and "
            f"note.max_tokens is {task.note.max_tokens:,}. Shorten the note, or raise that limit."
        )
    return text
