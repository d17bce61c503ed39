"""`checklist`: a list of features in the workspace, which may grow but never shrink."""

import re
import shlex

from orchestrator.journal import events as e
from orchestrator.supervisor.lane.log import LaneLog
from orchestrator.supervisor.lane.sandbox import LaneSandbox
from orchestrator.support.templates import message
from orchestrator.support.text import clip

_ITEM = re.compile(r"^\s*(?:[-*+]|\d+\.) \[([ xX])\] +(.*\S)", re.MULTILINE)


class Checklist:
    """Compares the file with every feature that it has ever listed."""

    def __init__(self, log: LaneLog, sandbox: LaneSandbox) -> None:
        self._log = log
        self._sandbox = sandbox

    async def inspect(self) -> tuple[str, str]:
        """Journal new features. Returns what to say of removed ones, and of unfinished ones."""
        path = self._log.task.checklist
        if path is None:
            return "", ""
        text = (await self._sandbox.current.run(f"cat < {shlex.quote(path)}", limit=1 << 20)).text
        items = {" ".join(item.split()): mark != " " for mark, item in _ITEM.findall(text)}
        new = tuple(item for item in items if item not in self._log.state.features)
        checked = sum(items.values())
        if new or checked > self._log.state.features_checked:
            self._log.record(e.FeaturesListed(new, checked))
        removed = [item for item in self._log.state.features if item not in items]
        unchecked = [item for item, is_checked in items.items() if not is_checked]
        return (
            _listed(message("findings", "features_removed", path=path), removed),
            _listed(message("findings", "features_not_done", path=path), unchecked)
            or ("" if items else message("findings", "no_features", path=path)),
        )


def _listed(lead: str, items: list[str]) -> str:
    return clip("\n".join([lead, *(f"- [ ] {item}" for item in items)]), 4000) if items else ""
