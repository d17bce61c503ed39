"""Reads another tool's YAML as that tool does, with YAML's own types."""

from pathlib import Path

from orchestrator.task.load.problems import refusal
from orchestrator.task.text_file import read_text
from orchestrator.task.yaml.limits import MAX_GOAL_FILE_BYTES


def read_yaml(file: Path) -> object:
    """Raises InputError."""
    from ruamel.yaml import YAML  # slow to import, and few tasks have such a file
    from ruamel.yaml.error import YAMLError

    try:
        return YAML(typ="safe").load(read_text(file, MAX_GOAL_FILE_BYTES))
    except (YAMLError, ValueError, RecursionError) as error:
        said = " ".join(str(error).split())
        raise refusal(str(file), (), f"this is not valid YAML: {said}; fix it") from None
