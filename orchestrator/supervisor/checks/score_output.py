"""Reads a score from what a scorer printed. Anything doubtful is a failure, never a number."""

import json
import math
import re
from dataclasses import dataclass, field
from typing import Any

from orchestrator.sandbox.shell import Outcome
from orchestrator.task.check_keys import Score
from orchestrator.text import printable

_NUMBER = r"[-+]?(?:[1-9]\d{0,2}(?:,\d{3})+(?:\.\d+)?|(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)"
_MOST_METRICS = 100


@dataclass(frozen=True)
class Reading:
    value: float | None = None
    error: str | None = None  # shown to the agent, so it quotes none of the output
    metrics: dict[str, Any] = field(default_factory=dict)


def read_score(outcome: Outcome, score: Score) -> Reading:
    if error := outcome.failure(score.timeout, score.exit_codes):
        return Reading(error=error)
    text = _whole_lines(outcome)
    if score.pattern:
        matches = list(re.finditer(score.pattern, text, re.MULTILINE))
        if not matches:
            return Reading(error="nothing in its output matches score.pattern")
        return _as_value(matches[-1][matches[-1].re.groups], "what score.pattern matched")
    last = text.strip().rpartition("\n")[2].strip()
    if last.startswith("{") or score.metric or score.require:
        return _from_json(last, score)
    return _as_value(last, "its last line")


def _whole_lines(outcome: Outcome) -> str:
    """The output without the lines that were cut through, where half a number could be read."""
    data = outcome.head
    if outcome.cut:
        data = data.rpartition(b"\n")[0] + b"\n" + outcome.tail.partition(b"\n")[2]
    return printable(data.decode(errors="replace"))


def _as_value(found: object, what: str, metrics: dict[str, Any] | None = None) -> Reading:
    text = str(found).strip()
    if re.fullmatch(_NUMBER, text) and math.isfinite(value := float(text.replace(",", ""))):
        return Reading(value, None, metrics or {})
    return Reading(None, f"{what} is not a finite number", metrics or {})


def _from_json(line: str, score: Score) -> Reading:
    try:
        found = json.loads(line)
    except (ValueError, RecursionError):
        found = None
    if not isinstance(found, dict):
        return Reading(error="its last line is not a JSON object")
    metrics = {printable(k)[:100]: _storable(v) for k, v in list(found.items())[:_MOST_METRICS]}
    for key, wanted in score.require.items():
        # In Python, 1 == True.
        if key not in found or (found[key], found[key] is True) != (wanted, wanted is True):
            return Reading(None, f"its {key} is not {json.dumps(wanted)}", metrics)
    numeric = [key for key, value in found.items() if type(value) in (int, float)]
    usual = "reward" if "reward" in found and "score" not in found else "score"
    metric = score.metric or (numeric[0] if len(numeric) == 1 else usual)
    if metric not in found:
        return Reading(None, f"its JSON has no {metric!r} (score.metric names the key)", metrics)
    return _as_value(found[metric], f"its {metric}", metrics)


def _storable(value: object) -> object:
    if value is None or isinstance(value, bool | float):
        return value
    if isinstance(value, int) and abs(value) < 2**63:
        return value
    return printable(value if isinstance(value, str) else json.dumps(value))[:500]
