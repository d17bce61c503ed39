"""What must never be written down for a task."""

import re

from orchestrator.settings import secrets
from orchestrator.task.schema import Task


def secrets_of(task: Task) -> list[str]:
    """A login can be a file's text, and then each token in it is a secret too."""
    found = secrets(task.agent.login, *(model.api_key_env for model in task.models))
    return found + [token for secret in found for token in re.findall(r'"([^"\s]{24,})"', secret)]
