"""The `lessons` section: what a run reads from earlier runs, and proposes to later ones."""

from typing import Annotated

from pydantic import BeforeValidator

from orchestrator.task.sections.base import Section
from orchestrator.task.sections.types import Count, Flag, HostPath, Words, listed


class LessonsSpec(Section):
    """Where lessons are kept, and how much of them a run is told."""

    store: HostPath
    """The folder of lessons, which tasks can share. It is made when the first one is proposed."""
    propose: Flag = True
    """At its end, the run proposes up to three lessons for a person to review."""
    max_tokens: Count = 1000
    """The most that the lessons may add to a conversation, counted at three bytes a token."""
    include: Annotated[tuple[Words, ...], BeforeValidator(listed)] = ()
    """Ids of lessons to read, whatever their state, scope and expiry. `lessons trial` sets this."""
    exclude: Annotated[tuple[Words, ...], BeforeValidator(listed)] = ()
    """Ids of lessons not to read, although they are approved."""
