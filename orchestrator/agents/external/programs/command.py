"""An agent of the user's own: `agent.command`."""

from orchestrator.agents.external.process import Invocation
from orchestrator.agents.external.programs.base import LaunchRequest
from orchestrator.models.endpoint import endpoint_kind


def invoke(launch: LaunchRequest) -> Invocation:
    agent = launch.task.agent
    model = launch.task.model
    kind = endpoint_kind(model)
    env = {
        "ORCHESTRATE_PROMPT": f"{launch.state}/prompt",
        "ORCHESTRATE_MODEL": model.name,
        kind.url_variable: launch.address + kind.url_suffix,
        kind.key_variables[0]: launch.key,
    }
    whole = {} if launch.resumes else {"prompt": f"{launch.system}\n\n{launch.prompt}"}
    command = str(agent.resume if launch.resumes else agent.command)
    return launch.invocation(f'exec <"$ORCHESTRATE_PROMPT"\n{command}', env, whole)
