"""A comparison's figures, in few enough digits to read and enough to tell them apart."""

import math
from collections.abc import Callable

from orchestrator.comparison.results.outcome import RunOutcome
from orchestrator.comparison.stats.contrasts import Measure
from orchestrator.comparison.stats.intervals import ALPHA, Estimate
from orchestrator.journal.describe import REASONS
from orchestrator.support.units import format_score, rough_money

UNKNOWN = "-"


def or_unknown(amount: float | None, spell: Callable[[float], str]) -> str:
    return UNKNOWN if amount is None else spell(amount)


def p_value(p: float) -> str:
    if p < 0.001:
        return "<0.001"
    if p > ALPHA:
        p = max(p, ALPHA + 0.001)  # or it would be rounded down to a finding
    return f"{p:.3f}" if p < 0.1 else f"{p:.2f}"


def p_in_words(p: float) -> str:
    text = p_value(p)
    return f"p < {text[1:]}" if text[0] == "<" else f"p = {text}"


def chance_parts(chance: Estimate) -> tuple[str, str | None]:
    """A chance to win and its interval. A bound that is near 50% shows which side it is on."""
    if chance.low is None or chance.high is None:
        return f"{chance.value:.0%}", None
    bounds = (f"{b:.1%}" if abs(b - 0.5) < 0.005 else f"{b:.0%}" for b in (chance.low, chance.high))
    return f"{chance.value:.0%}", " to ".join(bounds)


def parts(estimate: Estimate, measure: Measure, signed: bool = False) -> tuple[str, str | None]:
    """The value and its interval, to the digits that the interval's width supports."""
    sign = "+" if signed else ""
    low = estimate.low
    high = estimate.high
    if low is None or high is None:
        return f"{estimate.value:{sign},.7g}", None
    if measure == "success":
        spec = ".0%"
    else:
        decimals = 1 - math.floor(math.log10(high - low)) if high > low else math.inf
        spec = f",.{max(decimals, 0)}f" if decimals <= 12 else ".3g"
    return f"{estimate.value:{sign}z{spec}}", f"{low:{sign}z{spec}} to {high:{sign}z{spec}}"


def with_interval(estimate: Estimate | None, measure: Measure, signed: bool = False) -> str:
    if estimate is None:
        return UNKNOWN
    value, interval = parts(estimate, measure, signed)
    return f"{value} ({interval})" if interval else value


def result_of(outcome: RunOutcome) -> str:
    if outcome.success is None:
        return format_score(outcome.best)
    return "done" if outcome.success else "not done"


def how_it_ended(outcome: RunOutcome) -> str:
    """Follows the run's name."""
    if outcome.reason == "night_budget":
        return f"has used its share: {result_of(outcome)}, {rough_money(outcome.cost)}"
    if outcome.counted:
        return f"ended ({outcome.reason}): {result_of(outcome)}, {rough_money(outcome.cost)}"
    if outcome.reason is None:
        return f"is {outcome.state}."
    verb = "failed" if outcome.state == "failed" else "is paused"
    return f"{verb}, because {REASONS[outcome.reason]}. {outcome.message or ''}".strip()
