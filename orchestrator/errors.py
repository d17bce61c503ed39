"""Errors meant for a person. Each message names the cause and the remedy."""


class OrchestrateError(Exception):
    """Something failed in a way that we can explain, so no traceback is shown."""

    exit_code = 1


class InputError(OrchestrateError):
    """A task, flag or machine is not fit to start, and nothing has been spent."""

    exit_code = 2
