"""Definitions that have the system keep a scheduler running. They hold no keys."""

import os
import plistlib
from collections.abc import Sequence
from pathlib import Path

from orchestrator.errors import InputError
from orchestrator.models.endpoint import variables_of
from orchestrator.settings import dotenv, environment
from orchestrator.task.schema import Task

_STOPPING = 60  # seconds for the runs to pause
_RESTARTING = 60
_DOCKER_VARIABLES = ("DOCKER_HOST", "DOCKER_CONTEXT", "DOCKER_TLS_VERIFY", "DOCKER_CERT_PATH")


def systemd_unit(command: Sequence[str], folder: Path, search_path: str) -> str:
    _check(*command, str(folder), search_path)
    words = " ".join(_quoted(word).replace("$", "$$") for word in command)
    return f"""\
# Save as ~/.config/systemd/user/orchestrate.service, and put your keys in .env in the
# WorkingDirectory. Then: systemctl --user enable --now orchestrate && loginctl enable-linger
[Unit]
Description=orchestrate schedule

[Service]
WorkingDirectory={str(folder).replace("%", "%%")}/
Environment={_quoted(f"PATH={search_path}")}
ExecStart={words}
Restart=on-failure
RestartSec={_RESTARTING}
SuccessExitStatus=130
KillMode=mixed
TimeoutStopSec={_STOPPING}

[Install]
WantedBy=default.target"""


def launchd_plist(command: Sequence[str], folder: Path, search_path: str) -> str:
    _check(*command, str(folder), search_path)
    log = str(Path.home() / "Library/Logs/orchestrate.log")
    job = {
        "Label": "orchestrate",
        "ProgramArguments": list(command),
        "WorkingDirectory": str(folder),
        "EnvironmentVariables": {"PATH": search_path},
        "KeepAlive": True,
        "ThrottleInterval": _RESTARTING,
        "ExitTimeOut": _STOPPING,
        "StandardOutPath": log,
        "StandardErrorPath": log,
    }
    return plistlib.dumps(job, sort_keys=False).decode().rstrip()


def unseen_variables(task: Task) -> list[str]:
    """Those that the task takes from this shell, and that a service will not have."""
    used = {name for spec in task.models for name in variables_of(spec)}
    used |= {task.agent.login or "", "ORCHESTRATE_SANDBOX"}
    used |= {"ORCHESTRATE_WEBHOOK", "ORCHESTRATE_WEBHOOK_FORMAT"}
    used.update(*task.secret_names.values())
    return sorted(used & environment().keys() - dotenv().keys())


def unseen_engine_variables(task: Task) -> list[str]:
    """Those of this shell that say where the task's sandboxes run. They are not read from .env."""
    capabilities = task.sandbox.capabilities
    docker = _DOCKER_VARIABLES if capabilities.images else ()
    used = ("KUBECONFIG",) if capabilities.in_cluster else docker
    return [name for name in used if os.environ.get(name)]


def _check(*texts: str) -> None:
    for text in texts:
        if not text.isprintable():
            raise InputError(
                f"{text!r} has a line break or control character, which a service cannot hold. "
                "Rename that path, or move that setting into the task file."
            )


def _quoted(word: str) -> str:
    return '"' + word.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%") + '"'
