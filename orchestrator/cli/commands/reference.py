"""`strategies` and `schema`: what can be written in a task."""

from orchestrator.cli.ui.console import say, say_json, table


def strategies() -> None:
    """List the built-in strategies, which `strategy` and `--arms` take by name."""
    from orchestrator.task.load.presets import presets

    say(table(list(presets().items())))


def schema() -> None:
    """Print the JSON Schema of task.yaml, for completion in an editor."""
    from orchestrator.task.json_schema import json_schema

    say_json(json_schema())
