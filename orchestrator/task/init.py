"""The task that `init` writes."""

from pathlib import Path

from orchestrator.errors import InputError
from orchestrator.task.importers import autoresearch, harbor

_STARTER = """\
# Check this file with `orchestrate check task.yaml`; try it for free with `run --rehearse`.
goal: |
  Say here what the agent should achieve, as you would to a capable colleague.
rules: []                       # sent word for word to every instance

{workspace}
# setup: pip install -r requirements.txt    # runs once, with the network

model: claude-sonnet-5-6        # reads ANTHROPIC_API_KEY
budget: {{time: 6h, cost: 40}}    # the first limit reached ends the run
reset: {{every: 1.5h, context: 200k}}

# Without a score, a fresh reviewer decides when the work is done.
# score:
#   command: python3 bench.py   # its last line is the number
#   direction: minimize
#   editable: [solution.py]     # all else is scored as you gave it
"""


def write_starter(folder: Path) -> Path:
    file = folder / "task.yaml"
    if file.exists():
        raise InputError(f"{file} already exists, and was left as it is. Give another folder.")
    if (folder / harbor.FILE).exists() and (folder / "instruction.md").exists():
        raise InputError(
            f"{folder} is a Harbor task, which needs no task.yaml. "
            "Run it as it is, with --set model=NAME."
        )
    try:
        folder.mkdir(parents=True, exist_ok=True)
        workspace = (
            "workspace: .                    # copied for the agent, never changed"
            if any(folder.iterdir())
            else "# workspace: ./repo             # a folder or git URL; copied, never changed"
        )
        text = autoresearch.task_for(folder) or _STARTER.format(workspace=workspace)
        file.write_text(text, "utf-8")
    except OSError as error:
        raise InputError(
            f"{file} cannot be written ({error.strerror}). Give another folder."
        ) from None
    return file
