"""The signs of being stuck that a task can act on, and their thresholds."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    GetPydanticSchema,
    ValidationInfo,
    field_validator,
)

from orchestrator.support.units import parse_count
from orchestrator.task.sections.base import Section
from orchestrator.task.sections.types import listed

SignalName = Literal[
    "context",
    "thinking_decay",
    "shrinking_edits",
    "repetition",
    "flip_flop",
    "plateau",
    "idling",
    "unverified",
    "struggle",
    "no_alternative",
]

JUDGED: tuple[SignalName, ...] = ("struggle", "no_alternative")  # by a model, so not free


@dataclass(frozen=True)
class _Tally:
    default: float
    of: str
    most: float = math.inf  # what the signal's window can hold

    def parse(self, value: object) -> float:
        try:
            count = parse_count(value)
        except ValueError:
            count = 0
        if not 1 <= count <= self.most:
            span = "1 or more" if self.most == math.inf else f"from 1 to {self.most}"
            raise ValueError(f"write a whole number of {self.of}, {span}, such as {self.default}")
        return count


@dataclass(frozen=True)
class _Share:
    default: float
    of: str

    def parse(self, value: object) -> float:
        text = str(value).strip()
        try:
            share = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
        except ValueError:
            share = 0
        if not 0 < share <= 1:
            raise ValueError(
                f"write the share of {self.of}, above 0 and at most 1, "
                f"such as {self.default} or {self.default:.0%}"
            )
        return share


_SCALES: Mapping[SignalName, _Tally | _Share] = {
    "context": _Tally(100_000, "tokens"),
    "thinking_decay": _Share(0.75, "thinking that is lost"),
    "shrinking_edits": _Share(0.8, "an edit's size that is lost"),
    "repetition": _Tally(6, "repeated steps", most=30),
    "flip_flop": _Tally(2, "changes made again", most=10),
    "plateau": _Tally(10, "attempts"),
    "idling": _Tally(5, "replies", most=10),
    "unverified": _Tally(10, "steps"),
    "struggle": _Share(0.5, "steps that are stuck"),
    "no_alternative": _Tally(1, "answers"),
}

DEFAULTS: Mapping[SignalName, float] = {name: scale.default for name, scale in _SCALES.items()}


def _spelled(name: object) -> object:
    return name.strip().lower().replace("-", "_") if isinstance(name, str) else name


class Watch(Section):
    """A signal holds once its value is at least the threshold."""

    name: Annotated[SignalName, BeforeValidator(_spelled)]
    """The name of the signal."""
    threshold: float | None = None
    """The signal appears once its value is at least this. Each signal has its own default."""

    @field_validator("threshold", mode="before")
    @classmethod
    def _suits_the_signal(cls, value: object, info: ValidationInfo) -> float | None:
        if value is None or "name" not in info.data:  # a bad name has its own error
            return None
        return _SCALES[info.data["name"]].parse(value)

    @property
    def level(self) -> float:
        """The threshold in force."""
        return self.threshold or DEFAULTS[self.name]


def _named(item: object) -> object:
    return {"name": item} if isinstance(item, str) else item


def _distinct(watches: tuple[Watch, ...]) -> tuple[Watch, ...]:
    names = [watch.name for watch in watches]
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise ValueError(f"{twice} is listed twice; keep one")
    return watches


if TYPE_CHECKING:
    _Written = Watch
else:  # The loader reads off the type which forms may be written. Either form becomes a Watch.
    _Written = Annotated[Watch | SignalName, GetPydanticSchema(lambda _, schema: schema(Watch))]

Watches = Annotated[
    tuple[Annotated[_Written, BeforeValidator(_named)], ...],
    BeforeValidator(listed),
    AfterValidator(_distinct),
]
