"""Where the agent's commands run."""

from orchestrator.sandbox.base import Backend, Owner
from orchestrator.task.sandbox_keys import SandboxSpec


def backend(spec: SandboxSpec, owner: Owner) -> Backend:
    """Raises InputError, with the remedy, if this machine cannot run that kind of sandbox."""
    if spec.kind == "docker":
        from orchestrator.sandbox.docker import DockerBackend

        return DockerBackend(spec, owner)
    from orchestrator.sandbox.local import LocalBackend

    return LocalBackend(spec, owner)
