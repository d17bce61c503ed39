"""Which lane wins a round: by measurement where there is one, and otherwise by `fork.pick`."""

from orchestrator.journal import events as e
from orchestrator.journal.lanes import Lane
from orchestrator.supervisor import judges
from orchestrator.supervisor.lane import Lanes
from orchestrator.text import clip


async def pick(lanes: Lanes, numbers: list[int]) -> tuple[int, str]:
    """The winner, and how it was chosen. Of equals, the first."""
    state, task = lanes.run.state, lanes.run.task
    assert task.fork
    played = [lane for number in numbers if (lane := state.lanes[number]).spent.steps]
    if state.done and state.done.lane in numbers:
        return state.done.lane, "it finished the task"
    scores = {lane.number: lane.best.value for lane in played if lane.best}
    if task.score and scores:
        best = min if task.score.direction == "minimize" else max
        return best(scores, key=lambda number: scores[number] or 0), "it has the best score"

    sure = [lane for lane in played if _label(lanes, lane) == "confident"]
    played = sure or [lane for lane in played if lane.answer] or played
    among = " among those that a judge labelled confident" if sure else ""
    if task.fork.pick == "majority" and (majority := await _majority(lanes, played)):
        return majority, f"a judge found its answer to be the commonest{among}"
    if task.fork.pick == "shortest":
        return min(played, key=lambda lane: lane.length).number, f"it is the shortest{among}"
    return min(played, key=lambda lane: lane.spent.steps).number, f"it took fewest turns{among}"


def _label(lanes: Lanes, lane: Lane) -> str | None:
    last = next(i for i in reversed(lanes.run.state.instances) if i.lane == lane.number)
    judged: e.Judged | None = last.judged.get("outcome")
    return judged.label if judged else None


async def _majority(lanes: Lanes, played: list[Lane]) -> int | None:
    if len(played) < 2 or not all(lane.answer for lane in played):
        return None
    answers = [clip(lane.answer, 3000) for lane in played]
    said = await judges.ask(lanes.leader, "majority", answers=answers)
    group = judges.numbers_in(judges.answer_to("MAJORITY", said) or "", len(played))
    return played[min(group) - 1].number if group else None
