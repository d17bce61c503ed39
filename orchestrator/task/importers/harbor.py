"""Says what a Harbor task says, in the keys of task.yaml."""

import os
import re
import shlex
from pathlib import Path
from typing import Any

from orchestrator.task.importers import harbor_compose
from orchestrator.task.importers.harbor_config import (
    Config,
    Environment,
    Phase,
    Solution,
    read_config,
)
from orchestrator.task.importers.harbor_variables import resolve_variables, with_defaults
from orchestrator.task.load.merge import located
from orchestrator.task.load.problems import Problems, refusal
from orchestrator.task.schema import Task
from orchestrator.task.sections.sandbox.spec import AS_IN_IMAGE
from orchestrator.task.sections.types import ValueOrigin
from orchestrator.task.text_file import read_text
from orchestrator.task.yaml.limits import MAX_GOAL_FILE_BYTES
from orchestrator.task.yaml.read import Tree

FILE = "task.toml"

_CANARY = re.compile(r"\A(?:[ \t]*(?:<!--.*canary.*-->|#.*canary.*)[ \t]*(?:\n|\Z))*", re.I)

_MAKE_LOGS = "mkdir -p -m 777 /logs/agent /logs/verifier /logs/artifacts"
_CLEAR_REWARD = "rm -rf /logs/verifier && mkdir -p /logs/verifier && chmod 777 /logs/verifier"
_UPLOAD_TESTS = 'rm -rf /tests && cp -R "$GRADER" /tests && chmod -R a+rX /tests'
# The heading keeps an empty reward from letting the tests' last line be read as one.
_VERIFY = """\
/tests/test.sh >/logs/verifier/test-stdout.txt 2>&1
cd /logs/verifier && cat test-stdout.txt
for file in reward.json reward.txt; do
  [ -e $file ] && printf '\\n%s:\\n' $file && exec tr '\\r\\n' '  ' <$file
done
echo; echo "The tests wrote no reward.json or reward.txt in /logs/verifier."; exit 1"""


def translate(file: Path, problems: Problems) -> Tree:
    """Raises InputError."""
    config = read_config(file)
    folder = Path(os.path.abspath(file)).parent
    environment = config.environment
    agent = config.agent
    context = folder / "environment"
    main = harbor_compose.read_main(context)
    image = _image(environment, context, main)
    if not image:
        advice = "there is no image; add environment/Dockerfile, or environment.docker_image"
        raise refusal(str(file), (), advice)
    is_defined = any((context / name).exists() for name in ("Dockerfile", harbor_compose.FILE))
    uploads = context.is_dir() and not is_defined
    solved = (folder / "solution" / "solve.sh").exists()
    health = environment.healthcheck
    task = {
        "goal": _goal(file.with_name("instruction.md")),
        "workspace": {"from_image": True, "source": "environment" if uploads else None},
        "setup": {"command": _MAKE_LOGS, "network": False},
        "sandbox": {
            "kind": "docker",
            **image,
            **_machine(environment, agent, main),
            "workdir": _workdir(environment, main),
            "user": agent.user or main.get("user", AS_IN_IMAGE),
            "env": main.get("env", {}) | environment.env,
            "healthcheck": health.as_keys() if health else main.get("healthcheck"),
            "skills_dir": environment.skills_dir or None,
            "mounts": main.get("mounts"),
            "rehearsal_mounts": ["solution:/solution"] if solved else [],
        },
        "mcp": _mcp_servers(environment) or None,
        "budget": {"time": agent.timeout_sec and f"{agent.timeout_sec}s"},
        "score": _score(config, main, folder, problems, str(file)),
        "rehearsal": [_solve(config.solution)] if solved else [],
    }
    tree: Tree = located(_given(task), ValueOrigin(str(file), folder))
    return tree


def ask_for_the_rest(tree: Tree, file: Path, problems: Problems) -> None:
    """Name the flags for what a Harbor task leaves to whoever runs it."""
    if not tree.get("model", {}).get("name"):
        advice = "a Harbor task names none; add --set model=claude-sonnet-5-6, or another's name"
        problems.add(str(file), ("model",), advice)
    if not tree.get("budget", {}).keys() - {"instances"}:
        advice = "there is no agent.timeout_sec; add --set budget.time=1h or --set budget.cost=5"
        problems.add(str(file), ("budget",), advice)
    resolve_variables(tree, str(file), problems)


def is_published_context(folder: Path) -> bool:
    """Whether it is part of a Harbor task, so that a .env in it is the task's, not the user's."""
    return (
        folder.name in ("environment", "tests")
        and folder.with_name(FILE).is_file()
        and not Path.cwd().is_relative_to(folder.resolve())  # we read keys from ./.env
    )


def keep_tests_apart(task: Task, file: Path) -> None:
    """Raises InputError."""
    if task.visible_score and task.visible_score.where == "live":
        advice = "the agent could read the tests; use either score.in=live or score.visible=true"
        raise refusal(str(file), ("score",), advice)


def _goal(file: Path) -> str:
    goal = _CANARY.sub("", read_text(file, MAX_GOAL_FILE_BYTES))
    if not goal.strip():
        raise refusal(str(file), (), "this is empty; write the task in it")
    return goal


def _image(environment: Environment, context: Path, main: dict[str, Any]) -> dict[str, Any]:
    """With its entrypoint. Beside something to build, a Compose file's `image` only names that."""
    source: dict[str, Any]
    if "build" in main and not environment.docker_image:
        source = {"build": main["build"]}
    elif (context / "Dockerfile").exists() and not environment.docker_image:
        source = {"build": context.name}
    elif name := main.get("image") or environment.docker_image:
        source = {"image": name}
    else:
        return {}
    return source | {"entrypoint": main.get("entrypoint", [AS_IN_IMAGE])}


def _workdir(environment: Environment, main: dict[str, Any]) -> str:
    return (environment.workdir or "").rstrip("/") or main.get("workdir") or AS_IN_IMAGE


def _machine(environment: Environment, phase: Phase, main: dict[str, Any]) -> dict[str, Any]:
    keys = {
        "cpus": environment.cpus,
        "memory": f"{environment.memory_mb}m" if environment.memory_mb else environment.memory,
        "gpus": environment.gpus or None,
        "network": environment.network_in(phase),
    }
    return {key: main.get(key, value) for key, value in keys.items()}


def _mcp_servers(environment: Environment) -> dict[str, Any]:
    """A name becomes part of each tool's, so one that a provider would refuse is replaced."""
    servers = {}
    for number, server in enumerate(environment.mcp_servers, 1):
        name = re.sub(r"[^A-Za-z0-9_-]+", "-", server.name).strip("-")[:32]
        is_usable = name and name not in servers
        servers[name if is_usable else f"server-{number}"] = {
            "command": server.command,
            "args": server.args,
        }
    return servers


def _score(
    config: Config, main: dict[str, Any], folder: Path, problems: Problems, label: str
) -> dict[str, Any]:
    verifier = config.verifier
    own = verifier.environment if verifier.is_separate else None
    image = {}
    if verifier.is_separate:
        own_main = harbor_compose.read_main(folder / "tests")
        if image := _image(own or Environment(), folder / "tests", own_main):
            main = own_main
    machine = _machine(own or config.environment, verifier, main)
    sandbox: dict[str, Any] = {
        **(machine if own or (image and main) else {"network": machine["network"]}),
        **image,
        "user": verifier.user or main.get("user", AS_IN_IMAGE),
        "env": (main.get("env", {}) if image else {}) | (own.env if own else {}) | verifier.env,
    }
    holds_tests = bool(image)
    if not (holds_tests or (folder / "tests" / "test.sh").exists()):
        problems.add(label, (), "there is no tests/test.sh; add the task's tests")
    artifacts = []
    if verifier.is_separate:
        sandbox["workdir"] = _workdir(own or config.environment, main)
        artifacts = [each if isinstance(each, str) else each.source for each in config.artifacts]
        artifacts = list(dict.fromkeys([*artifacts, "/logs/artifacts"]))
    setup = [_CLEAR_REWARD, *([] if holds_tests else [_UPLOAD_TESTS]), "chmod +x /tests/test.sh"]
    return {
        "command": _VERIFY,
        "setup": " && ".join(setup),
        "direction": "maximize",
        "in": "separate" if verifier.is_separate else "copy",
        "hidden": "tests" if (folder / "tests").is_dir() else None,
        "sandbox": sandbox,
        "artifacts": artifacts,
        "timeout": f"{verifier.timeout_sec}s",
        "visible": False,
        "baseline": "optional",
        "target": 1,
    }


def _solve(solution: Solution) -> str:
    known = [f"{name}={value}" for name, value in with_defaults(solution.env).items()]
    return shlex.join([*(["env", *known] if known else []), "bash", "/solution/solve.sh"])


def _given(data: dict[str, Any]) -> dict[str, Any]:
    """Without what is not set, which as a null or an empty list would override a preset."""
    return {
        key: _given(value) if isinstance(value, dict) else value
        for key, value in data.items()
        if value is not None and value != []
    }
