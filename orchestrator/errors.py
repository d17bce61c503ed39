"""Errors meant for a person. Each message names the cause and the remedy."""

from typing import Literal

PauseReason = Literal["no_credit", "rate_limit", "outage", "timeout", "sandbox_down", "disk_full"]


class OrchestrateError(Exception):
    """Something failed in a way that we can explain, so no traceback is shown."""

    exit_code = 1


class InputError(OrchestrateError):
    """A task, flag or machine is not fit to start, and nothing has been spent."""

    exit_code = 2


class Paused(OrchestrateError):
    """Something outside the run is missing for now. `resume` carries on in the same instance."""

    exit_code = 3

    def __init__(self, reason: PauseReason, message: str) -> None:
        super().__init__(message)
        self.reason = reason
