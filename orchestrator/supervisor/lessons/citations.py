"""Checks the attempts and numbers in a proposed lesson against the journal."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from itertools import permutations
from pathlib import Path

from msgspec.structs import replace

from orchestrator.journal import events as e
from orchestrator.journal.reader import JournalReader
from orchestrator.journal.state.run import RunState
from orchestrator.supervisor.lessons.answer import Proposal

_ATTEMPTS = re.compile(
    r"\battempts?\s*#?\d{1,9}(?:(?:,? and |,? or |, ?| to |[-\u2013])#?\d{1,9})*(?![.,]?\d)",
    re.IGNORECASE,
)
# Digits that are part of a name, as in fp16, top-1, n^2 or 3D, are not a number.
_NUMBER = re.compile(
    r"(?<![\w.^])(?<![^\W\d]-)"
    r"(?P<digits>(?>(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+|(?=\.\d))(?:\.\d+)?(?:[eE][-+]?\d{1,2}(?!\d))?))"
    r"(?!D\b)(?P<unit> ?(?:%|percent|[x\u00d7](?![^\W_])|times\b|-?fold\b)|[kKM]\b)?"
)
_MULTIPLES = {"k": 1e3, "K": 1e3, "M": 1e6}


@dataclass(frozen=True)
class _Number:
    written: str
    value: float
    tolerance: float  # half of its last digit
    unit: str

    def rounds_from(self, values: Iterable[float], scale: float = 1) -> bool:
        margin = self.tolerance * (1 + 1e-9)
        return any(abs(abs(value) * scale - self.value) <= margin for value in values)


def citable_attempts(state: RunState) -> dict[int, e.Scored]:
    """By their numbers in the report. A score that agents may not see must not reach a lesson."""
    score = state.task.visible_score
    if score is None:
        return {}
    # The metrics are read from the scorer's output, and are as secret as that is.
    attempts = (a if score.shows_output else replace(a, metrics={}) for a in state.attempts)
    return dict(enumerate(attempts))


def cited_attempts(proposal: Proposal) -> list[int]:
    """Those that it lists, and those that its text names."""
    named = re.findall(r"\d+", " ".join(_ATTEMPTS.findall(proposal.text)))
    return sorted({*proposal.attempts, *map(int, named)})


class CitationCheck:
    """Says what is wrong with a proposal's citations. It may read the whole journal."""

    def __init__(self, state: RunState, journal: Path) -> None:
        self._state = state
        self._journal = journal
        self._attempts = citable_attempts(state)

    def problem(self, proposal: Proposal) -> str | None:
        numbers = cited_attempts(proposal)
        if missing := [number for number in numbers if number not in self._attempts]:
            return f"it cites attempt {missing[0]}, which this run does not have"
        state = self._state
        baseline = [a for n, a in self._attempts.items() if state.attempts[n] is state.baseline]
        cited = [*baseline, *(self._attempts[number] for number in numbers)]
        words = [state.task.goal, *state.rules]
        words += [f"{attempt.description} {attempt.error or ''}" for attempt in cited]
        written = _values_in(" ; ".join(words))
        scores = {number: a.value for number, a in self._attempts.items() if a.value is not None}
        comparable = defaultdict[int, list[e.Scored]](list)
        for attempt in cited:
            comparable[state.rescorings_before(attempt)].append(attempt)
        for number in _numbers_in(_ATTEMPTS.sub(" ", proposal.text)):
            is_measured = any(_was_measured(number, each) for each in comparable.values())
            if is_measured or number.value in written:
                continue
            if others := [n for n, score in scores.items() if abs(score) == number.value]:
                return (
                    f"{number.written} is the score of attempt {others[0]}, which it does not cite"
                )
            if not (number.value in self._in_notes and number.value in self._in_commands):
                return f"the journal does not bear out its number {number.written}"
        return None

    @cached_property
    def _in_notes(self) -> set[float]:
        return _values_in("\n".join(i.note.text for i in self._state.instances if i.note))

    @cached_property
    def _in_commands(self) -> set[float]:
        """Which of the notes' numbers a command or its output had. The rest are only claims."""
        found: set[float] = set()
        for event in JournalReader(self._journal).events():
            if isinstance(event, e.CallAnswered):
                found |= _values_in(event.result.text) & self._in_notes
            elif isinstance(event, e.Replied) and event.is_step:
                given = (str(value) for c in event.reply.calls for value in c.arguments.values())
                found |= _values_in("\n".join(given)) & self._in_notes
        return found


def _was_measured(number: _Number, attempts: list[e.Scored]) -> bool:
    """As a score or a metric, or as the difference, ratio or percentage between two."""
    readings = [_readings(attempt) for attempt in attempts]
    values = [value for reading in readings for value in reading.values()]
    pairs = [(a[key], b[key]) for a, b in permutations(readings, 2) for key in a.keys() & b.keys()]
    gaps = [a - b for a, b in pairs]
    ratios = [a / b for a, b in pairs if b]
    if number.unit in ("%", "percent"):
        shares = [*values, *gaps, *ratios, *(ratio - 1 for ratio in ratios)]
        return number.rounds_from(shares, 100) or number.rounds_from([*values, *gaps])
    if number.unit in ("", *_MULTIPLES):
        return number.rounds_from([*values, *gaps], 1 / _MULTIPLES.get(number.unit, 1))
    return number.rounds_from([*values, *ratios])


def _readings(attempt: e.Scored) -> dict[str, float]:
    found = attempt.metrics | {"": attempt.value}
    return {key: value for key, value in found.items() if isinstance(value, int | float)}


def _numbers_in(text: str) -> Iterator[_Number]:
    for found in _NUMBER.finditer(text):
        digits = Decimal(found["digits"].replace(",", ""))
        last_digit = Decimal(1).scaleb(int(digits.as_tuple().exponent))
        unit = (found["unit"] or "").strip()
        yield _Number(found[0], float(digits), float(last_digit) / 2, unit)


def _values_in(text: str) -> set[float]:
    """More widely than a lesson is read, so that `-j8` and `[128,256]` bear out 8 and 256."""
    spellings = re.findall(r"\d*\.?\d+(?:[eE][-+]?\d+)?", f"{text} {text.replace(',', '')}")
    return set(map(float, spellings))
