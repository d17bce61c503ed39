"""Picks the score among named values, and checks them against `score.require`."""

import json
import operator
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from orchestrator.supervisor.checks.parse_score.printed import Fields, is_missing_value, label_key
from orchestrator.supervisor.checks.parse_score.quantities import (
    FoundScore,
    UnreadableScore,
    is_lone_quantity,
    parse_quantity,
)
from orchestrator.support.text import printable
from orchestrator.task.sections.checks import Score

USUAL_KEYS = ("score", "reward", "combined_score")
SEVERAL_NUMBERS = "its JSON holds several numbers, and score.metric does not say which is the score"
SEVERAL_LINES = "it printed several numbers, and score.metric does not say which is the score"

_MOST_METRICS = 100
_DEEPEST = 20
_COMPARISONS: dict[str, Callable[[float, float], bool]] = {
    "<=": operator.le,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    ">": operator.gt,
}


@dataclass(frozen=True)
class NamedValues:
    """What a scorer reported: JSON objects, and lines such as `accuracy: 0.93`."""

    objects: Sequence[Fields]
    labelled: Fields = field(default_factory=dict)

    @property
    def top_level(self) -> Fields:
        return {k: v for fields in (*self.objects, self.labelled) for k, v in fields.items()}

    def find(self, key: str) -> list[Any]:
        """Every value under this key. Dots lead into objects and lists: `results.0.mean`."""
        found = [value for fields in self.objects for value in _follow(fields, key)]
        label = label_key(key)
        return [*found, self.labelled[label]] if label in self.labelled else found

    def to_metrics(self) -> Fields:
        first = list(self.top_level.items())[:_MOST_METRICS]
        return {printable(key)[:100]: _storable(value) for key, value in first}


def _children(value: object) -> Fields:
    if isinstance(value, list):
        return {str(index): item for index, item in enumerate(value)}
    return value if isinstance(value, dict) else {}


def _follow(value: object, key: str) -> list[Any]:
    children = _children(value)
    if key in children:  # a key with a dot in its own name comes first
        return [children[key]]
    return [
        found
        for dot in re.finditer(r"\.", key)
        if key[: dot.start()] in children
        for found in _follow(children[key[: dot.start()]], key[dot.end() :])
    ]


def _storable(value: object) -> object:
    if value is None or isinstance(value, bool | float):
        return value
    if isinstance(value, int) and abs(value) < 2**63:
        return value
    return printable(value if isinstance(value, str) else json.dumps(value))[:500]


def check_required(values: NamedValues, score: Score) -> None:
    """Raises UnreadableScore."""
    for key, wanted in score.require.items():
        found = values.find(key)
        if not found or not all(_meets(value, wanted) for value in found):
            shown = wanted if _comparison(wanted) else json.dumps(wanted)
            raise UnreadableScore(f"its {key} is not {shown}")


def _comparison(wanted: object) -> re.Match[str] | None:
    signs = "|".join(_COMPARISONS)
    found = re.fullmatch(rf"\s*({signs})(.+)", wanted) if isinstance(wanted, str) else None
    return found if found and parse_quantity(found[2]) else None


def _meets(value: object, wanted: object) -> bool:
    # In Python, 1 == True.
    if value == wanted and isinstance(value, bool) == isinstance(wanted, bool):
        return True
    comparison = _comparison(wanted)
    bound = parse_quantity(comparison[2]) if comparison else None
    quantity = parse_quantity(value)
    if not (comparison and bound and quantity):
        return False
    number = quantity.convert_to(bound.suffix)
    return number is not None and _COMPARISONS[comparison[1]](number, bound.number)


def read_key(values: NamedValues, key: str, what: str) -> FoundScore:
    """`what` names the key in errors. Raises UnreadableScore."""
    found = values.find(key)
    if not found:
        raise UnreadableScore(f"its result lacks {what}")
    quantity = parse_quantity(found[-1])
    if quantity is None or not (is_lone_quantity(found[-1]) or label_key(key) in values.labelled):
        raise UnreadableScore(f"the value of {what} is not a finite number")
    if any(parse_quantity(other) != quantity for other in found):
        raise UnreadableScore(f"it gives different values for {what}")
    return FoundScore(quantity, f"{key}: {found[-1]}", key)


def guess_key(values: NamedValues, has_unnamed_number: bool) -> str:
    """The key of the score, when nothing says which it is. Raises UnreadableScore."""
    top = values.top_level
    for key in USUAL_KEYS:
        value = top.get(key)
        if key in top and (_is_number(value) or _is_quantity(value) or is_missing_value(value)):
            return key
    error = top.get("error")
    if isinstance(error, str) and error.lower() not in ("", "none") and not _is_quantity(error):
        raise UnreadableScore("it reported an error instead of a score")
    keys = (
        [key for key, value in top.items() if _is_number(value)]
        or [key for key, value in top.items() if _is_quantity(value)]
        or list(_nested_numbers(top))
    )
    keys += [k for k, value in values.labelled.items() if isinstance(value, str) and k not in keys]
    if not keys:
        raise UnreadableScore("its result holds no number")
    if len(keys) > 1 or has_unnamed_number:
        raise UnreadableScore(SEVERAL_LINES if values.labelled else SEVERAL_NUMBERS)
    return keys[0]


def _is_number(value: object) -> bool:
    return type(value) in (int, float)


def _is_quantity(value: object) -> bool:
    return isinstance(value, str) and is_lone_quantity(value)


def _nested_numbers(value: object, path: tuple[str, ...] = ()) -> Iterator[str]:
    if _is_number(value):
        yield ".".join(path)
    elif isinstance(value, dict) and len(path) < _DEEPEST:
        for key, child in value.items():
            yield from _nested_numbers(child, (*path, key))
