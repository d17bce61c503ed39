"""Gives a run that was started with `run --from` its parent's files."""

from pathlib import PurePath

from orchestrator.journal import events as e
from orchestrator.sandbox.base import Sandbox
from orchestrator.snapshots.merge import merge, overlay
from orchestrator.snapshots.snapshots import Snapshots
from orchestrator.snapshots.store import Store
from orchestrator.snapshots.trees import changes, graft
from orchestrator.startup.inherit import thinned_warning
from orchestrator.supervisor.lane.sandbox import LaneSandbox
from orchestrator.support.templates import message
from orchestrator.support.text import first_few
from orchestrator.task.schema import Task


async def adopt_parents_files(lane: LaneSandbox, reader: Sandbox, snapshots: Snapshots) -> None:
    """`reader` is a sandbox on the lane's workspace that is never started.

    Snapshot 0 stays the task's own workspace after its setup, so that guarded files come from
    there. Snapshot 1 is the merge, and snapshot 2 is the workspace once it has been written.
    """
    log = lane.log
    state = log.run_state
    inherited = state.inherited
    assert inherited
    assert inherited.parent
    if len(state.snapshots) == 1:
        log.record(e.Busy(f"taking the files of {inherited.parent.label}"))
        own = log.first_tree
        if snapshots.exclude:  # those files must outlast the writing of the workspace
            own, _ = await reader.snapshot(snapshots.without_exclusions())
        tree, missing = await snapshots.without_missing(inherited.tree)
        tree, warnings = await snapshots.use(lambda x: _merge(x, log.task, inherited, tree, own))
        if missing:
            warnings.append(thinned_warning(inherited.parent.label, missing))
            log.notify(message("notices", "files_missing", paths=first_few(missing)))
        for warning in (*inherited.parent.warnings, *warnings):
            log.record(e.Warned(warning))
        log.record(e.SnapshotTaken(1, tree))
    if len(state.snapshots) == 2:
        await lane.rebuild(state.snapshots[1].tree, log.base_image)
        await lane.snapshot()


def _merge(
    store: Store, task: Task, inherited: e.Inherited, work: str, own: str
) -> tuple[str, list[str]]:
    """The files to start from, and warnings of where they are not what one side had."""
    parent = inherited.parent
    assert parent
    deletes = parent.workspace == task.workspace.source
    tree = merge(store, inherited.start, work, own, deletes)
    checks = [check for check in (task.score, task.done) if check]
    if editable := [pattern for check in checks for pattern in check.editable]:
        # A check reads every other file from `own`, so the agent should see the same.
        tree = graft(store, overlay(store, tree, own), work, editable)
    if protected := [pattern for check in checks for pattern in check.protect]:
        tree = graft(store, tree, own, protected)
    if parent.exposed:
        histories = [str(up / ".git") for path in parent.exposed for up in PurePath(path).parents]
        tree = graft(store, tree, own, [*parent.exposed, *histories])

    taken = _changed(store, work, tree)
    unused = _changed(store, inherited.start, own, written=True) & _changed(store, own, tree)
    found = {
        f"These files are as in this task's workspace, and not as in {parent.label}": taken,
        f"These files are as in {parent.label}, though they have changed in this task's "
        "workspace since that run began": unused,
    }
    return tree, [f"{what}: {first_few(sorted(x))}." for what, x in found.items() if x]


def _changed(store: Store, old: str, new: str, written: bool = False) -> set[str]:
    """The paths that differ or, with `written`, those of them that `new` has."""
    return {path for path, _, now in changes(store, old, new, b".git") if now or not written}
