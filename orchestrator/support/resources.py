"""Finds the folders that sit at the top of a checkout and inside the package in a wheel."""

from pathlib import Path
from typing import Literal

_PACKAGE = Path(__file__).parents[1]


def shipped(folder: Literal["examples", "prompts", "sandboxes"]) -> Path:
    installed = _PACKAGE / "data" / folder
    return installed if installed.is_dir() else _PACKAGE.parent / folder
