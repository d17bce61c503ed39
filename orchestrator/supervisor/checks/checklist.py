"""`checklist`: a list of features in the workspace, which may grow but never shrink."""

import re
import shlex

from orchestrator.journal import events as e
from orchestrator.supervisor.lane.wiring import Lane
from orchestrator.support.text import clip

_ITEM = re.compile(r"^\s*(?:[-*+]|\d+\.) \[([ xX])\] +(.*\S)", re.MULTILINE)


async def inspect(lane: Lane) -> tuple[str, str]:
    """Journal new features. Returns what to say of removed ones, and of unfinished ones."""
    path = lane.run.task.checklist
    if path is None:
        return "", ""
    text = (await lane.shell.run(f"cat < {shlex.quote(path)}", limit=1 << 20)).text
    items = {" ".join(item.split()): mark != " " for mark, item in _ITEM.findall(text)}
    new = tuple(item for item in items if item not in lane.state.features)
    checked = sum(items.values())
    if new or checked > lane.state.features_checked:
        lane.record(e.FeaturesListed(new, checked))
    removed = [item for item in lane.state.features if item not in items]
    unchecked = [item for item, is_checked in items.items() if not is_checked]
    return (
        _listed(f"These features were removed from {path}. Put them back, word for word:", removed),
        _listed(f"These features in {path} are not done:", unchecked)
        or ("" if items else f"{path} lists no features."),
    )


def _listed(lead: str, items: list[str]) -> str:
    return clip("\n".join([lead, *(f"- [ ] {item}" for item in items)]), 4000) if items else ""
