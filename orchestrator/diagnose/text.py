"""A diagnosis as plain text."""

from collections import defaultdict
from collections.abc import Iterator

from orchestrator.diagnose.episodes import Diagnosis, Episode, Format, InstanceDiagnosis
from orchestrator.support.text import one_line, plural
from orchestrator.task.sections.signals import DEFAULTS

_ESSENTIAL = ("repetition", "flip_flop")  # without these, a plain loop could have been missed
_FORMATS: dict[Format, str] = {
    "run": "a run",
    "atif": "an ATIF trajectory",
    "claude-code": "a Claude Code transcript",
    "pi": "a Pi session",
}


def in_words(diagnosis: Diagnosis) -> str:
    label = " (a rehearsal: no model took part)" if diagnosis.rehearsal else ""
    parts = [f"{diagnosis.source}: {_FORMATS[diagnosis.format]}{label}"]
    has_forked = any(instance.lane != 1 for instance in diagnosis.instances)
    parts += ["\n".join(_instance(instance, has_forked)) for instance in diagnosis.instances]
    return "\n\n".join(parts if diagnosis.instances else [*parts, "No instance has started."])


def _instance(instance: InstanceDiagnosis, has_forked: bool) -> Iterator[str]:
    ending = f", ended by {instance.ended_by}" if instance.ended_by else ""
    lane = f" in lane {instance.lane}" if has_forked else ""
    yield f"Instance {instance.number}{lane}: {plural(instance.steps, 'step')}{ending}"
    for episode in instance.episodes:
        yield from _episode(episode)
    if not instance.episodes:
        yield f"  {_without_episodes(instance)}"
    reasons = defaultdict(list)
    for name, reason in instance.not_measured.items():
        reasons[reason].append(name)
    if reasons:
        yield "  Not measured:"
        yield from (f"    {', '.join(names)}: {reason}" for reason, names in reasons.items())


def _without_episodes(instance: InstanceDiagnosis) -> str:
    """Never more of an all-clear than the signals that were measured can give."""
    measured = ", ".join(name for name in DEFAULTS if name not in instance.not_measured)
    if not instance.not_measured.keys() & _ESSENTIAL:
        return f"No sign of being stuck in the signals that were measured: {measured}."
    quiet = f" These signals showed nothing: {measured}." if measured else ""
    return f"Too little could be measured to tell whether it was stuck.{quiet}"


def _episode(episode: Episode) -> Iterator[str]:
    first = episode.first_step
    last = episode.last_step
    steps = f"step {first}" if first == last else f"steps {first}-{last}"
    label = " (model-labelled)" if episode.model_labelled else ""
    yield f"  {episode.signal}{label}, {steps}; a reset was due at about step {episode.due_step}"
    yield f"    {one_line(episode.evidence, 300)}"
