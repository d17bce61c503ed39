"""Where the agent's commands run."""

from orchestrator.sandbox.base import Backend, RunIdentity
from orchestrator.task.sections.sandbox import SandboxSpec


def backend(spec: SandboxSpec, owner: RunIdentity) -> Backend:
    """Raises InputError, with the remedy, if this machine cannot run that kind of sandbox."""
    if spec.kind == "docker":
        from orchestrator.sandbox.docker.sandbox import DockerBackend

        return DockerBackend(spec, owner)
    from orchestrator.sandbox.local.host import LocalBackend

    return LocalBackend(spec, owner)
