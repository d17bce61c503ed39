"""A run's outcome in words."""

from orchestrator.journal import events as e
from orchestrator.journal.narration import REASONS

_VERBS = {"running": "is running", "interrupted": "paused"}


def outcome(state: e.State, reason: e.Reason | None) -> str:
    """What follows "The run"."""
    return _VERBS.get(state, state) + (f" because {REASONS[reason]}" if reason else "")


def gain(baseline: float | None, best: float | None) -> str:
    """As "21% higher" or "14x lower". Empty where a ratio would mean nothing."""
    if baseline is None or best is None or best == baseline or min(baseline, best) <= 0:
        return ""
    ratio = max(best, baseline) / min(best, baseline)
    size = (
        f"{ratio:,.1f}\N{MULTIPLICATION SIGN}"
        if ratio >= 2
        else f"{abs(best / baseline - 1) * 100:.3g}%"
    )
    return f"{size} {'higher' if best > baseline else 'lower'}"
