"""One line of what `doctor` prints."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class DoctorResult:
    """What was tried, how it went, and what to tell the user.

    `FAIL` means that a run would not work, and `warn` that it would work badly. A `note` is no
    verdict: it is a figure, or something that could not be seen.
    """

    level: Literal["ok", "note", "warn", "FAIL"]
    subject: str
    text: str
