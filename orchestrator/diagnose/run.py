"""Diagnoses a run from its journal, and follows a live one."""

from functools import reduce

from orchestrator.diagnose.episodes import Diagnosis, EpisodeTracker
from orchestrator.journal import events as e
from orchestrator.journal.folder import RunFolder
from orchestrator.journal.reader import JournalReader
from orchestrator.journal.state.lane import InstanceState
from orchestrator.journal.state.run import RunState
from orchestrator.signals import Finding, Trajectory, read
from orchestrator.signals.parse.shell import is_log
from orchestrator.snapshots.differences import Difference, differences
from orchestrator.snapshots.store import Store
from orchestrator.support.patterns import descend, split
from orchestrator.task.schema import Task
from orchestrator.task.sections.signals import JUDGED


def diagnose_run(folder: RunFolder) -> Diagnosis:
    reader = JournalReader(folder.journal)
    store = Store(folder.snapshots)
    trackers: dict[int, EpisodeTracker] = {}
    trees: dict[int, str] = {}  # by lane, the workspace as it was last known
    for event in reader.events():
        task = reader.state.task
        if isinstance(event, e.SnapshotTaken) and event.instance and event.lane in trees:
            found = _edits_between(store, trees[event.lane], event.tree, task)
            trackers[event.instance].add_snapshot(found)
        if isinstance(event, e.SnapshotTaken | e.Restored):
            trees[event.lane] = event.tree
        if event.instance is None:
            continue
        if isinstance(event, e.InstanceStarted):
            trajectory = _trajectory(task, reader.state.instances[-1])
            trackers[event.instance] = EpisodeTracker(trajectory, task.thresholds)
        trackers[event.instance].add(event)
        if isinstance(event, e.Replied):  # a resume may have changed them since the last step
            trackers[event.instance].thresholds = task.thresholds
    state = reader.state
    instances = [trackers[i.number].finish(i.number, i.ended_by) for i in state.instances]
    for diagnosed, instance in zip(instances, state.instances, strict=True):
        diagnosed.lane = instance.lane
    return Diagnosis(folder.name, "run", instances, rehearsal=state.created.rehearsal)


def _edits_between(store: Store, old: str, new: str, task: Task) -> list[Difference] | None:
    """Without what programs write as they run: files that are not editable, or else logs."""
    found = differences(store, old, new) if old != new else []
    editable = split(task.score.editable if task.score else ())

    def is_work(path: str) -> bool:
        if editable:
            return () in reduce(descend, path.split("/"), editable)
        return not is_log(path) and not any(part.startswith(".") for part in path.split("/")[:-1])

    return found and [difference for difference in found if is_work(difference.path)]


class ActiveSignals:
    """The signals that hold now. A journal says when one appears, but not when it is over."""

    def __init__(self) -> None:
        self.by_lane: dict[int, list[Finding | e.Signalled]] = {}
        self._trajectories: dict[int, Trajectory] = {}  # of each lane's latest instance

    def apply(self, event: e.Event, state: RunState) -> None:
        if not (instance := state.lanes[event.lane].instance):
            return
        if event.lane not in self._trajectories or event is instance.started:
            self._trajectories[event.lane] = _trajectory(state.task, instance)
            self.by_lane[event.lane] = []
        trajectory = self._trajectories[event.lane]
        trajectory.add(event)
        # Only between steps: half a step, with no results yet, repeats nothing.
        if isinstance(event, e.Requested) and event.purpose == "work" and instance.signals:
            levels = state.task.thresholds
            judged = [
                instance.signals[name]
                for name in JUDGED
                if name in levels.keys() & instance.signals.keys()
                and (instance.judged[name].value or 0) >= levels[name]
            ]
            self.by_lane[event.lane] = [*read(trajectory, levels), *judged]


def _trajectory(task: Task, instance: InstanceState) -> Trajectory:
    """A gain is one over the best of the instance's own lane."""
    return Trajectory(instance.best_at_start, task.score)
