"""A lane's view of the journal."""

from typing import TypeVar

from orchestrator.journal import events as e
from orchestrator.journal.state.lane import InstanceState
from orchestrator.journal.writer import Journal
from orchestrator.task.schema import Task

E = TypeVar("E", bound=e.Event)


class LaneLog:
    """Reads the state of one lane and of its run. Its only effect is to append events."""

    def __init__(self, journal: Journal, number: int) -> None:
        self.journal = journal
        self.number = number
        self.folder = journal.folder
        self.run_state = journal.state
        self.state = journal.state.lanes[number]
        self.clock = journal.clock(number)

    @property
    def task(self) -> Task:
        return self.run_state.task

    @property
    def instance(self) -> InstanceState:
        assert self.state.instance
        return self.state.instance

    @property
    def base_image(self) -> str:
        """The image as `setup` left it."""
        assert self.run_state.setup
        return self.run_state.setup.base

    @property
    def first_tree(self) -> str:
        """The workspace as `setup` left it."""
        return self.run_state.snapshots[0].tree

    @property
    def has_external_agent(self) -> bool:
        return self.task.agent.is_external and not self.run_state.created.rehearsal

    @property
    def on_equal_terms(self) -> bool:
        return self.run_state.created.equal_terms

    def record(self, event: E) -> E:
        event.lane = self.number
        return self.journal.append(event)

    def notify(self, text: str) -> None:
        """Tell the agent, once, before its next request."""
        if text not in self.state.notices:
            self.record(e.Noticed(text))
