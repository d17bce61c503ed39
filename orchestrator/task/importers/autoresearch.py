"""The task that `init` writes for a repository laid out for autoresearch or pi-autoresearch."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from orchestrator.task.importers.python_setup import existing, pip_setup

_TRAINING = r"""# For an autoresearch repository. Try it for free with `run --rehearse`.
goal_file: program.md
rules:
  - Setup is done, and nobody will confirm anything. Skip the goal's setup steps, stay on the
    current branch, and go straight to experiments.
  - Run each experiment with `score "what I tried"`, which trains once and prints the log's end.
    Only results measured that way count.
  - Keep results.tsv, and add to it if it exists. A 0.000000 in it marks a crash, not a result.
  - Leave the time budget, the evaluation, and the line that prints its val_bpb as they are.

workspace: .                    # copied for the agent, never changed
setup:                          # it trains once, so that no scoring has to download the kernel
  command: |
    set -e
    command -v uv || pip install uv
    uv sync
    uv run prepare.py
    uv run train.py
  timeout: 2h
  cache: [{inputs}]  # its work is reused until one of these changes
sandbox:
  gpus: 1
  network: [huggingface]        # train.py asks for its attention kernel each time that it starts
  env:
    UV_PROJECT_ENVIRONMENT: /opt/venv   # out of the workspace, so out of every snapshot
    UV_NO_SYNC: "1"

score:
  command: uv run train.py
  pattern: '^val_bpb:[ \t]*(?![ \t]|-|0*\.?0*\s*$)(\S+)'  # zero would win, and is a crash
  direction: minimize
  editable: [train.py]          # it prints the score itself, so read the winning diff
  timeout: 10m
  confirm: 1                    # train baseline and winner again: a noisy best is partly luck
"""

_MEASURING = r"""# For a pi-autoresearch session. Try it for free with `run --rehearse`.
goal_file: {files.prompt}
rules:
  - Setup is done, and nobody will confirm anything. Stay on the current branch.
  - There are no init_experiment, run_experiment or log_experiment tools here. Measure with
    `score "what I tried"`, commit what helps, and revert what does not.

workspace: .                    # copied for the agent, never changed
{setup}
score:
  command: {command}
  pattern: '^METRIC {metric}=(\S+)'
  direction: {direction}
  protect: [{scripts}]  # add the benchmarks and tests that these run
"""
_NAME = r"[\w.-]+"
_DIRECTIONS = {"lower": "minimize", "higher": "maximize"}


@dataclass(frozen=True)
class _Session:
    prompt: str
    measure: str
    checks: str
    log: str


_SESSIONS = (
    _Session(".auto/prompt.md", ".auto/measure.sh", ".auto/checks.sh", ".auto/log.jsonl"),
    _Session("autoresearch.md", "autoresearch.sh", "autoresearch.checks.sh", "autoresearch.jsonl"),
)


def task_for(folder: Path) -> str | None:
    """A task.yaml without its limits, if the folder is of either kind. Raises OSError."""
    for files in _SESSIONS:
        if (folder / files.prompt).is_file() and (folder / files.measure).is_file():
            return _for_session(folder, files)
    if all((folder / name).is_file() for name in ("program.md", "train.py", "prepare.py")):
        inputs = existing(folder, "pyproject.toml", "uv.lock", ".python-version", "prepare.py")
        return _TRAINING.format(inputs=", ".join(inputs))
    return None


def _for_session(folder: Path, files: _Session) -> str:
    config = _latest_config(folder / files.log)
    printed = re.findall(f"METRIC ({_NAME})=", (folder / files.measure).read_text(errors="replace"))
    named = re.fullmatch(_NAME, str(config.get("metricName", "")))
    metric = named[0] if named else next(iter(printed), None)
    scripts = [name for name in (files.checks, files.measure) if (folder / name).is_file()]
    # A wrong guess would spend the night making things worse, so the task is refused until told.
    unknown = "                   # write minimize or maximize: the session's log does not say"
    return _MEASURING.format(
        files=files,
        setup=pip_setup(existing(folder, "requirements.txt")),
        command=" && ".join(f"bash {script}" for script in scripts),
        metric=re.escape(metric) if metric else _NAME,
        direction=_DIRECTIONS.get(str(config.get("bestDirection")), unknown),
        scripts=", ".join(scripts),
    )


def _latest_config(log: Path) -> dict[str, object]:
    for line in reversed(log.read_bytes().splitlines() if log.is_file() else []):
        with suppress(ValueError):  # a session that was killed leaves half a line
            entry = json.loads(line)
            if isinstance(entry, dict) and entry.get("type") == "config":
                return entry
    return {}
