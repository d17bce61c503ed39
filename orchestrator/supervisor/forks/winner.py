"""Which lane wins a round: by measurement where there is one, and otherwise by `fork.pick`."""

from orchestrator.journal import events as e
from orchestrator.journal.state.lane import LaneState
from orchestrator.journal.state.run import RunState
from orchestrator.supervisor.judge import Judge, answer_to, numbers_in
from orchestrator.support.text import clip


async def pick(state: RunState, judge: Judge, numbers: list[int]) -> e.Picked:
    """Of equals, the first wins."""
    task = state.task
    assert task.fork
    played = [lane for number in numbers if (lane := state.lanes[number]).spent.steps]
    if state.done and state.done.lane in numbers:
        return e.Picked("it finished the task", lane=state.done.lane)
    passed = {check.lane for check in state.done_checks if check.passed and check.occasion}
    if not task.is_reviewed and (finishers := passed.intersection(numbers)):
        return e.Picked("it passed the acceptance check", lane=min(finishers))
    scores = {lane.number: lane.best.value for lane in played if lane.best}
    if task.score and scores:
        best = min if task.score.direction == "minimize" else max
        return e.Picked("it has the best score", lane=best(scores, key=lambda n: scores[n] or 0))

    sure = [lane for lane in played if _label(state, lane) == "confident"]
    played = sure or [lane for lane in played if lane.answer] or played
    among = " among those that a judge labelled confident" if sure else ""
    if task.fork.pick == "majority" and (majority := await _majority(judge, played)):
        how = f"a judge found its answer to be the commonest{among}"
        return e.Picked(how, judged=True, lane=majority)
    if task.fork.pick == "shortest":
        winner = min(played, key=lambda lane: lane.length)
        how = "it is the shortest"
    else:
        winner = min(played, key=lambda lane: lane.spent.steps)
        how = "it took fewest turns"
    return e.Picked(how + among, judged=bool(sure), lane=winner.number)


def _label(state: RunState, lane: LaneState) -> str | None:
    last = next(i for i in reversed(state.instances) if i.lane == lane.number)
    judged: e.Judged | None = last.judged.get("outcome")
    return judged.label if judged else None


async def _majority(judge: Judge, played: list[LaneState]) -> int | None:
    if len(played) < 2 or not all(lane.answer for lane in played):
        return None
    answers = [clip(lane.answer, 3000) for lane in played]
    said = await judge.ask("majority", answers=answers)
    group = numbers_in(answer_to("MAJORITY", said) or "", len(played))
    return played[min(group) - 1].number if group else None
