"""Chooses the agent that does an instance's work."""

from orchestrator.agents.base import Agent
from orchestrator.agents.outside.base import Workplace
from orchestrator.agents.outside.direct import DirectAgent
from orchestrator.agents.outside.process import check_installed
from orchestrator.agents.outside.programs import PROGRAMS
from orchestrator.agents.outside.relayed import RelayedAgent
from orchestrator.supervisor.lane import LiveLane
from orchestrator.supervisor.opening import first_words


def is_outside(lane: LiveLane) -> bool:
    return lane.run.task.agent.is_outside and not lane.run.state.created.rehearsal


def worker(lane: LiveLane) -> Agent:
    """Close it after its steps."""
    if not is_outside(lane):
        return lane.agent()

    def opening() -> str:
        return first_words(lane, lane.instance.started)[1]

    run = lane.run
    kind = DirectAgent if run.task.agent.login else RelayedAgent
    return kind(Workplace(run.journal, run.meter, lane.number, lane.shell, run.templates, opening))


async def check_program(lane: LiveLane) -> None:
    """See that an outside agent's program is in the sandbox. Raises InputError."""
    if is_outside(lane):
        agent = lane.run.task.agent
        await check_installed(lane.shell, PROGRAMS[agent.name].binary, agent.label)
