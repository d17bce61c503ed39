"""Connects the parts of a lane. Only the modules that drive a lane may import this one."""

from orchestrator.supervisor.checks.acceptance import AcceptanceCheck
from orchestrator.supervisor.checks.best_files import BestFiles
from orchestrator.supervisor.checks.checklist import Checklist
from orchestrator.supervisor.checks.checkpoints import Checkpoints
from orchestrator.supervisor.checks.completion import CompletionCheck
from orchestrator.supervisor.checks.reviewer import Reviewer
from orchestrator.supervisor.checks.runner import CheckRunner
from orchestrator.supervisor.checks.scorer import Scorer
from orchestrator.supervisor.context import RunContext
from orchestrator.supervisor.handoff.note_writer import NoteWriter
from orchestrator.supervisor.handoff.opening import Opening
from orchestrator.supervisor.instance.signal_monitor import SignalMonitor
from orchestrator.supervisor.judge import Judge
from orchestrator.supervisor.lane.conversations import Conversations
from orchestrator.supervisor.lane.sandbox import LaneSandbox, LaneSandboxes
from orchestrator.supervisor.meters import Meters


class Lane:
    """One workspace with its sandbox, and everything that acts on it. It has no logic itself."""

    def __init__(self, run: RunContext, meters: Meters, sandbox: LaneSandbox) -> None:
        log = sandbox.log
        checks = CheckRunner(log, sandbox, run.snapshots)
        self.log = log
        self.sandbox = sandbox
        self.prompts = run.prompts
        self.snapshots = run.snapshots
        self.opening = Opening(log, sandbox, run.prompts)
        self.conversations = Conversations(log, meters.agent, sandbox, run.prompts, self.opening)
        self.judge = Judge(log, meters.judge, self.conversations, run.prompts)
        self.signals = SignalMonitor(log, self.judge)
        self.notes = NoteWriter(log, sandbox, self.conversations, self.judge, run.prompts)
        self.scorer = Scorer(log, checks, run.snapshots)
        self.best_files = BestFiles(log, sandbox, run.snapshots)
        self.checklist = Checklist(log, sandbox)
        self.acceptance = AcceptanceCheck(log, checks)
        reviewer = Reviewer(log, checks, self.conversations, run.prompts)
        self.completion = CompletionCheck(log, self.acceptance, self.checklist, reviewer)
        self.checkpoints = Checkpoints(
            log, sandbox, self.scorer, self.completion, run.checkpoint_turn
        )


class Lanes:
    """A run's lanes by number, each wired when it is first needed."""

    def __init__(self, run: RunContext, meters: Meters, sandboxes: LaneSandboxes) -> None:
        self.run = run
        self._meters = meters
        self._sandboxes = sandboxes
        self._wired: dict[int, Lane] = {}

    def __getitem__(self, number: int) -> Lane:
        if number not in self._wired:
            self._wired[number] = Lane(self.run, self._meters, self._sandboxes[number])
        return self._wired[number]

    def drop(self, number: int) -> Lane:
        lane = self[number]
        del self._wired[number]
        return lane

    @property
    def leader(self) -> Lane:
        return self[self.run.state.leader]
