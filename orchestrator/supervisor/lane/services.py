"""Decides in which of a lane's sandboxes `entrypoint` runs, and reports what came of it."""

from orchestrator.errors import InputError
from orchestrator.journal import events as e
from orchestrator.sandbox.base import Sandbox
from orchestrator.sandbox.entrypoint import entrypoint_command, has_services, start_entrypoint
from orchestrator.supervisor.lane.factory import SandboxFactory
from orchestrator.supervisor.lane.log import LaneLog
from orchestrator.task.sections.checks import Place
from orchestrator.task.sections.sandbox.spec import SandboxSpec

_STARTED_AGAIN = (
    "The entrypoint leaves a service running, so it is run again in the copy that is scored. If it "
    "also resets files that the agent must change, add --set score.in=live."
)


class Services:
    """What `sandbox.entrypoint` starts. A task with no entrypoint or health check pays nothing."""

    def __init__(self, log: LaneLog, factory: SandboxFactory) -> None:
        self._log = log
        self._factory = factory

    async def start_for_agent(self, sandbox: Sandbox) -> None:
        """Raises InputError if the health check fails before anything has been spent."""
        log = self._log
        spec = log.task.sandbox
        command = await self._command(spec, self._agents_image)
        if not (command or spec.healthcheck):
            return
        result = await start_entrypoint(sandbox, spec, command)
        if result is None:
            return
        if result.failure:
            log.record(e.Warned(f"sandbox.entrypoint failed: {result.failure}"))
        if result.health_failure:
            problem = "sandbox.healthcheck did not pass"
            if not log.run_state.has_spent:
                raise InputError(
                    f"{problem}. Fix what it waits for, or raise sandbox.healthcheck.retries. "
                    f"The last time, {result.health_failure}"
                )
            log.record(e.Warned(f"{problem} after a restart: {result.health_failure}"))
        is_copied = log.task.score and log.task.score.where == "copy"
        if is_copied and not log.run_state.has_spent and await has_services(sandbox):
            log.record(e.Warned(_STARTED_AGAIN))

    async def start_for_check(
        self, sandbox: Sandbox, where: Place, spec: SandboxSpec, live: Sandbox
    ) -> None:
        """A failure here may be the agent's doing, so it is left for the check to find."""
        if where == "live" or not spec.entrypoint:
            return
        image = self._agents_image
        if where != "separate":  # the scorer's own variables are for its command alone
            spec = self._log.task.sandbox
        else:
            image = await self._factory.scorers_image() or image
            spec = spec.but(healthcheck=None)
        command = await self._command(spec, image)
        # A copy has the files that it prepared, and to prepare them again could undo work.
        if command and (where != "copy" or await has_services(live)):
            await start_entrypoint(sandbox, spec, command)

    @property
    def _agents_image(self) -> str:
        assert self._log.run_state.setup
        return self._log.run_state.setup.image  # a saved one has our own entrypoint

    async def _command(self, spec: SandboxSpec, image: str) -> str | None:
        if not spec.entrypoint:
            return None
        return entrypoint_command(spec.entrypoint, await self._factory.entrypoint_of(image))
