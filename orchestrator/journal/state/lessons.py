"""What a run was told from the store of lessons, and how far its own proposals have got."""

from dataclasses import dataclass, field
from typing import Any

from orchestrator.journal import events as e


@dataclass
class LessonsState:
    """Each step of a proposal is an event, so a crash repeats none of them."""

    read: e.LessonsRead | None = None
    answer: str | None = None  # the model's, until it has been checked
    proposed: list[dict[str, Any]] = field(default_factory=list)
    unsaved: list[dict[str, Any]] = field(default_factory=list)  # not in the store yet
    dropped: list[e.DroppedLesson] = field(default_factory=list)
    asked_at_step: int = 0

    @property
    def told(self) -> tuple[dict[str, Any], ...]:
        """The lessons that every instance is told."""
        return self.read.lessons if self.read else ()

    def apply(self, event: e.Event, steps: int) -> None:
        match event:
            case e.Replied(purpose="lessons"):
                self.answer = event.reply.text
            case e.LessonsRead():
                self.read = event
            case e.LessonsProposed():
                self.answer = None
                self.asked_at_step = steps
                self.proposed += event.lessons
                self.unsaved += event.lessons
                self.dropped += event.dropped
            case e.LessonsSaved():
                self.unsaved = []
