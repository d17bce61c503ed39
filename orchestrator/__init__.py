"""Run an agent for hours, wiping its context on a schedule and carrying over only a short note.

The names exported here are the whole public API. Every submodule is internal.
"""

from orchestrator.api import resume, run, status
from orchestrator.errors import InputError, OrchestrateError

__all__ = ["InputError", "OrchestrateError", "resume", "run", "status"]
