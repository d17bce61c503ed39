"""Chooses the agent that does an instance's work."""

from orchestrator.agents.base import Agent
from orchestrator.agents.external.base import ExternalAgentContext
from orchestrator.agents.external.direct import DirectAgent
from orchestrator.agents.external.process import check_installed
from orchestrator.agents.external.programs import PROGRAMS
from orchestrator.agents.external.proxied import ProxiedAgent
from orchestrator.supervisor.handoff.opening import first_words
from orchestrator.supervisor.lane.wiring import Lane


def is_external(lane: Lane) -> bool:
    return lane.run.task.agent.is_external and not lane.run.state.created.rehearsal


def worker(lane: Lane) -> Agent:
    """Close it after its steps."""
    if not is_external(lane):
        return lane.agent()

    def opening() -> str:
        return first_words(lane, lane.instance.started)[1]

    run = lane.run
    kind = DirectAgent if run.task.agent.login else ProxiedAgent
    return kind(
        ExternalAgentContext(
            run.journal, run.meter, lane.number, lane.shell, run.templates, opening
        )
    )


async def check_program(lane: Lane) -> None:
    """See that an external agent's program is in the sandbox. Raises InputError."""
    if is_external(lane):
        agent = lane.run.task.agent
        await check_installed(lane.shell, PROGRAMS[agent.name].binary, agent.label)
