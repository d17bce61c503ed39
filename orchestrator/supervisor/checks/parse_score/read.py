"""Reads a score from what a scorer printed or wrote. Anything doubtful is a failure."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from orchestrator.journal.events import ScoreSource
from orchestrator.sandbox.base import ExecResult
from orchestrator.supervisor.checks.parse_score.fields import (
    USUAL_KEYS,
    NamedValues,
    check_required,
    guess_key,
    read_key,
)
from orchestrator.supervisor.checks.parse_score.pattern import find_by_pattern
from orchestrator.supervisor.checks.parse_score.printed import find_printed_result
from orchestrator.supervisor.checks.parse_score.quantities import (
    FoundScore,
    UnreadableScore,
    parse_quantity,
)
from orchestrator.support.text import one_line, printable
from orchestrator.task.sections.checks import Score

_BASELINES_KEY = "the key that the baseline was read from"
_ONLY_THE_END = "The output was so long that only its end was read, so the score must come last"


@dataclass(frozen=True)
class Reading:
    """The result of running the scorer once: a value with its source, or an error."""

    value: float | None = None
    error: str | None = None  # shown to the agent, so it quotes none of the output
    metrics: dict[str, Any] = field(default_factory=dict)
    source: ScoreSource | None = None


def read_score(outcome: ExecResult, score: Score, baseline: ScoreSource | None = None) -> Reading:
    """Read the command's output, from the place and in the unit of `baseline` if there is one."""
    if error := outcome.failure(score.timeout, score.exit_codes):
        return Reading(error=error)
    # Of a long output only the end is read, since the result may be in the part that was dropped.
    # Its first line was cut through, and may hold half a number.
    data = outcome.tail.partition(b"\n")[2] if outcome.cut else outcome.head
    reading = read_text(printable(data.decode(errors="replace")), score, baseline)
    if reading.error and outcome.cut:
        return replace(reading, error=f"{reading.error}. {_ONLY_THE_END}")
    return reading


def read_text(text: str, score: Score, baseline: ScoreSource | None = None) -> Reading:
    try:
        if score.pattern:
            label = baseline.key if baseline else None
            return _in_unit_of(baseline, find_by_pattern(text, score.pattern, label), {})
        printed = find_printed_result(text)
        if printed.number is not None:
            return _in_unit_of(baseline, _read_lone_number(printed.number, score, baseline), {})
    except UnreadableScore as error:
        return Reading(error=str(error))
    if not (printed.json_object or printed.labelled):
        return Reading(
            error="its output does not end with a number, a JSON object or a line like `score: 0.9`"
        )
    values = NamedValues([printed.json_object], printed.labelled)
    return _read_named(values, score, baseline, printed.follows_number)


def read_files(
    files: Mapping[str, bytes], score: Score, baseline: ScoreSource | None = None
) -> Reading:
    """Read the contents of `score.file`, by path."""
    objects = []
    for path, content in files.items():
        try:
            found = json.loads(content)
        except json.JSONDecodeError as error:  # its message holds a position, and no content
            return Reading(error=f"what it wrote to {path} is not valid JSON ({error})")
        except (ValueError, RecursionError):
            found = None
        if not isinstance(found, dict):
            return Reading(error=f"what it wrote to {path} is not a JSON object")
        objects.append(found)
    return _read_named(NamedValues(objects), score, baseline)


def _read_lone_number(line: str, score: Score, baseline: ScoreSource | None) -> FoundScore:
    if score.metric or score.require:
        raise UnreadableScore("its last line is not a JSON object")
    if baseline and baseline.key not in (None, *USUAL_KEYS):
        raise UnreadableScore(f"it printed a number without {_BASELINES_KEY}")
    quantity = parse_quantity(line)
    if quantity is None:
        raise UnreadableScore("its last line is not a finite number")
    return FoundScore(quantity, line)


def _read_named(
    values: NamedValues, score: Score, baseline: ScoreSource | None, follows_number: bool = False
) -> Reading:
    metrics = values.to_metrics()
    try:
        check_required(values, score)
        if score.metric:
            found = read_key(values, score.metric, f"the key {score.metric!r}")
        elif baseline and baseline.key is not None:
            found = read_key(values, baseline.key, _BASELINES_KEY)
        else:
            key = guess_key(values, follows_number)
            # A scorer may print a plain 0 for no solution, and JSON once there is one.
            is_only_key = len(values.top_level) == 1 and not values.labelled
            is_usual_key = key in USUAL_KEYS and not values.labelled
            if baseline and not (is_only_key or is_usual_key):
                raise UnreadableScore("its last line is not a number alone, as the baseline's was")
            found = read_key(values, key, "the key that holds its score")
        return _in_unit_of(baseline, found, metrics)
    except UnreadableScore as error:
        return Reading(None, str(error), metrics)


def _in_unit_of(
    baseline: ScoreSource | None, found: FoundScore, metrics: dict[str, Any]
) -> Reading:
    unit = baseline.unit if baseline else found.quantity.suffix
    value = found.quantity.convert_to(unit)
    if value is None:
        raise UnreadableScore("its unit is not the baseline's, and cannot be converted to it")
    key = found.key and printable(found.key)
    return Reading(value, None, metrics, ScoreSource(one_line(found.text, 160), key, unit))
