"""Reads the store once. From then on the journal says what the run is told."""

from orchestrator.journal import events as e
from orchestrator.journal.state.run import RunState
from orchestrator.journal.writer import Journal
from orchestrator.lessons.select import choose_lessons, lessons_in_words
from orchestrator.support.aio import in_thread


async def read_lessons(journal: Journal) -> None:
    task = journal.state.task
    if task.lessons is None or journal.state.lessons.read:
        return
    chosen = await in_thread(choose_lessons, task.lessons, task.name)
    for warning in chosen.warnings:
        journal.append(e.Warned(warning))
    journal.append(e.LessonsRead(tuple(each.model_dump(mode="json") for each in chosen.lessons)))


def with_lessons(opening: str, state: RunState) -> str:
    """They follow the first message, so no custom prompt drops them and none is in the system's."""
    told = state.lessons.told
    return f"{opening}\n\n{lessons_in_words(told)}" if told else opening
