"""Diagnoses a run from its journal."""

from orchestrator.diagnosis.episodes import Diagnosis, Examination
from orchestrator.journal import events as e
from orchestrator.journal.folder import RunFolder
from orchestrator.journal.reading import Reader
from orchestrator.journal.state import RunState
from orchestrator.signals import Trajectory
from orchestrator.task.signals import Watch


def diagnose_run(folder: RunFolder) -> Diagnosis:
    reader, examinations = Reader(folder.journal), dict[int, Examination]()
    for event in reader.events():
        if event.instance is None:
            continue
        if isinstance(event, e.InstanceStarted):
            examinations[event.instance] = _examination(reader.state)
        examinations[event.instance].add(event)
    state = reader.state
    instances = [examinations[i.number].finish(i.number, i.ended_by) for i in state.instances]
    return Diagnosis(folder.name, "run", instances, rehearsal=state.created.rehearsal)


def _examination(state: RunState) -> Examination:
    task = state.task.dump()
    listed = (w for key in ("compact", "reset") for w in (task.get(key) or {}).get("signals", ()))
    thresholds = {watch.name: watch.level for watch in map(Watch.model_validate, listed)}
    best, score = state.best, state.task.score
    trajectory = Trajectory(best.value if best else None, score.direction if score else None)
    return Examination(trajectory, thresholds)
