"""Brings a run to where an instance can work: workspace, setup, sandbox, baseline."""

import shlex
from dataclasses import replace

from orchestrator.agents.external.process import check_installed
from orchestrator.agents.external.programs import PROGRAMS
from orchestrator.errors import InputError
from orchestrator.journal import events as e
from orchestrator.sandbox.base import Sandbox, SandboxConfig
from orchestrator.snapshots.snapshots import Snapshots
from orchestrator.startup.workspace.copy import copy_workspace
from orchestrator.startup.workspace.warnings import lfs_warnings
from orchestrator.supervisor.checks.acceptance import AcceptanceCheck
from orchestrator.supervisor.checks.runner import CheckRunner
from orchestrator.supervisor.checks.scorer import Scorer
from orchestrator.supervisor.lane.sandbox import LaneSandbox
from orchestrator.supervisor.prepare.baseline import measure_baseline, warn_of_unmatched_patterns
from orchestrator.supervisor.prepare.image_skills import copy_image_skills
from orchestrator.supervisor.prepare.parent_files import adopt_parents_files
from orchestrator.supervisor.prepare.setup_reuse import SetupReuse, setup_spec
from orchestrator.support.aio import after, in_thread
from orchestrator.support.text import one_line
from orchestrator.support.units import rough_duration
from orchestrator.task.sections.sandbox.network import Network
from orchestrator.task.sections.sandbox.spec import Setup

_SEED = "/.orchestrate-seed"
_REPEATABLE = (
    "It ran on files that it has set up before, to rebuild the image, so it must be safe to "
    "repeat (`mkdir -p`, not `mkdir`)."
)
_SEED_TIMEOUT = 3600
SLOW_SETUP = 10.0  # seconds
_CACHE_HINT = (
    "setup took {}, and every run repeats it. To keep its work, name the files that it reads, as "
    "in `setup.cache: [requirements.txt]`. `setup.cache: false` hides this hint."
)


class Preparation:
    """Prepares the leading lane. It needs no model, so it runs while the model is connected."""

    def __init__(self, sandbox: LaneSandbox, snapshots: Snapshots) -> None:
        self._sandbox = sandbox
        self._log = sandbox.log
        self._factory = sandbox.factory
        self._snapshots = snapshots

    async def ensure_setup(self) -> None:
        """Afterwards the run has a workspace, and the image that its sandboxes start from."""
        state = self._log.run_state
        if state.setup is None:
            image = await self._factory.find_image()
            await self._fill_workspace(image)
            await self._set_up(image, keep_files=True)
        elif not await self._factory.has_image(state.setup.base):  # cleaned, or another machine
            image = state.setup.image
            if not await self._factory.has_image(image):
                image = await self._factory.find_image()
            await self._set_up(image, keep_files=False)

    async def prepare(self) -> None:
        log = self._log
        state = log.run_state
        checks = CheckRunner(log, self._sandbox, self._snapshots)
        scorer = Scorer(log, checks, self._snapshots)
        await self.ensure_setup()
        if not (state.instances or state.rounds):
            await self._sandbox.ready()  # what an entrypoint writes is part of the start
        if not state.snapshots:
            await self._sandbox.snapshot()
            await warn_of_unmatched_patterns(log, self._snapshots)
        if not (state.instances or state.rounds):
            if state.inherited and state.inherited.is_merged:
                reader = self._factory.create(self._in_workspace(log.base_image, network=False))
                await adopt_parents_files(self._sandbox, reader, self._snapshots)
            await self._check_programs(self._sandbox.current)
            acceptance = AcceptanceCheck(log, checks)
            await measure_baseline(self._sandbox, scorer, acceptance, self._snapshots)
        await scorer.publish_best()

    async def _check_programs(self, sandbox: Sandbox) -> None:
        if folder := self._log.task.sandbox.skills_dir:
            await copy_image_skills(self._log, sandbox, folder)
        for warning in await lfs_warnings(sandbox):
            self._log.record(e.Warned(warning))
        if self._log.has_external_agent:
            agent = self._log.task.agent
            await check_installed(sandbox, PROGRAMS[agent.name].binary, agent.label)
        if self._log.task.mcp:
            from orchestrator.agents.mcp.toolset import check_servers  # slow to import

            for name, tools in (await check_servers(sandbox, self._log.task)).items():
                listed = one_line(", ".join(tools), 300) or "none"
                self._log.record(
                    e.Busy(f"the MCP server {name} starts, and its tools are {listed}")
                )

    def _in_workspace(self, image: str, network: Network) -> SandboxConfig:
        """A temporary sandbox that works on the lane's own files."""
        config = self._factory.temporary_config("setup", image, network)
        return replace(config, workspace=self._log.folder.workspace(self._log.number))

    def _inherited_start(self) -> e.Inherited | None:
        """The other run, if its first files take the place of this task's workspace."""
        inherited = self._log.run_state.inherited
        workspace = self._log.task.workspace
        has_own = inherited and inherited.is_merged and (workspace.source or workspace.from_image)
        return None if has_own else inherited

    async def _fill_workspace(self, image: str) -> None:
        log = self._log
        task = log.task
        sandbox = self._factory.create(self._in_workspace(image, network=False))
        await sandbox.destroy()  # a crash may have left half of one
        if inherited := self._inherited_start():
            await sandbox.restore(self._snapshots, inherited.start)
            return
        graders = task.private_folders
        copied = await sandbox.fill_workspace(
            lambda folder: copy_workspace(task.workspace, folder, graders, task.sandbox)
        )
        log.record(e.WorkspaceCopied(copied.commit))
        if copied.left_out:
            log.record(e.Busy(f"left out of the workspace: {', '.join(sorted(copied.left_out))}"))
        for warning in copied.warnings:
            log.record(e.Warned(warning))
        if task.workspace.from_image:
            await self._add_files_of_image(sandbox.config, await in_thread(lambda: sandbox.workdir))

    async def _add_files_of_image(self, config: SandboxConfig, workdir: str) -> None:
        """Fill the workspace with what its mount would cover. Files that are already there win."""
        covered = shlex.quote(workdir)
        aside = self._log.task.sandbox.but(workdir=_SEED, user=None, mounts=())
        command = f"mkdir -p {covered} && cp -a ./. {covered}/ && cp -a {covered}/. ./"
        async with self._factory.temporary(replace(config, spec=aside)) as sandbox:
            result = await sandbox.run(command, after(_SEED_TIMEOUT), limit=4000)
        if error := result.failure(_SEED_TIMEOUT):
            raise InputError(f"The image's {covered} could not be copied: {error}.\n{result.text}")

    async def _set_up(self, image: str, keep_files: bool) -> None:
        log = self._log
        setup = log.task.setup
        scorer = await self._factory.scorers_image()
        if setup is None:
            base = image
        elif keep_files and (setup.is_cached or log.folder.comparison):
            workspace = self._factory.create(self._in_workspace(image, network=False))
            reuse = SetupReuse(log, setup, self._factory, workspace)
            base = await reuse.reuse_or_run(lambda: self._run_setup(setup, image, True, reuse))
        else:
            base = await self._run_setup(setup, image, keep_files)
        log.record(e.SetupFinished(image, base, scorer))

    async def _run_setup(
        self, setup: Setup, image: str, keep_files: bool, reuse: SetupReuse | None = None
    ) -> str:
        """Run `setup` in a sandbox of its own, so that only it has the network, and save that."""
        log = self._log
        log.record(e.Busy("running setup"))
        if keep_files:  # on the host, the paths that setup writes down must stay true
            config = self._in_workspace(image, setup.network)
        else:
            config = self._factory.temporary_config("setup", image, setup.network)
        as_root = replace(config, spec=setup_spec(log))
        async with self._factory.temporary(as_root) as sandbox:
            if not keep_files:
                await sandbox.restore(self._snapshots, log.first_tree)
            result = await sandbox.run(setup.command, after(setup.timeout), limit=4000)
            if error := result.failure(setup.timeout):
                is_again = log.run_state.setup or self._inherited_start()
                remedy = _REPEATABLE if is_again else "Fix `setup`, and `run` again."
                raise InputError(f"setup failed: {error}. {remedy} Its output:\n{result.text}")
            if reuse:
                await reuse.check_paths(sandbox)
            elif keep_files and setup.cache is None and result.seconds >= SLOW_SETUP:
                log.record(e.Warned(_CACHE_HINT.format(rough_duration(result.seconds))))
            return await sandbox.save()
