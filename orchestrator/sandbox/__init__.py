"""Where the agent's commands run. `base` has all that other packages may use of a sandbox."""

from pkgutil import resolve_name

from orchestrator.sandbox.base import Backend, RunIdentity
from orchestrator.task.sections.sandbox.spec import SandboxSpec


def backend(spec: SandboxSpec, owner: RunIdentity) -> Backend:
    """Raises InputError, with the remedy, if this machine cannot run that kind of sandbox."""
    made: Backend = resolve_name(spec.capabilities.backend)(spec, owner)
    return made
