"""Writes CSV that is safe to open in a spreadsheet."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TextIO

from orchestrator.support.files import write_whole
from orchestrator.support.text import printable

Cell = str | int | float | None

# A spreadsheet that splits on semicolons or tabs, as many locales do, also starts a cell after
# one of those, or after a line break. The last four signs are the full-width forms.
_FORMULA = re.compile(r'(?:^|(?<=[;\t\n]))(?=(?:[^\S\t\n]|")*[=+\-@\uff1d\uff0b\uff0d\uff20])')


def write_csv(target: Path | TextIO, header: Sequence[str], rows: Iterable[Sequence[Cell]]) -> None:
    """Numbers stay numbers, None is empty, and text that could be a formula gets an apostrophe.

    A path is replaced whole or not at all.
    """
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_inert, row) for row in (header, *rows))
    if isinstance(target, Path):
        write_whole(target, text.getvalue().encode())
    else:
        target.write(text.getvalue())


def _inert(cell: Cell) -> Cell:
    return _FORMULA.sub("'", printable(cell)) if isinstance(cell, str) else cell
