"""Run an agent for hours, wiping its context on a schedule and carrying over only a short note.

The names exported here are the whole public API. Every submodule is internal.
"""

from orchestrator.api import attempts, compare, events, resume, run, status
from orchestrator.errors import InputError, OrchestrateError
from orchestrator.rows import AttemptRow, EventRow

__all__ = [
    "AttemptRow",
    "EventRow",
    "InputError",
    "OrchestrateError",
    "attempts",
    "compare",
    "events",
    "resume",
    "run",
    "status",
]
