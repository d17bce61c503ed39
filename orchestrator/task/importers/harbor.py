"""Says what a Harbor task says, in the keys of task.yaml."""

import os
import re
import shlex
from pathlib import Path
from typing import Any

from orchestrator.task.importers.harbor_config import (
    Config,
    Environment,
    Phase,
    Solution,
    read_config,
)
from orchestrator.task.load.merge import located
from orchestrator.task.load.problems import Problems, dotted, refusal
from orchestrator.task.schema import Task
from orchestrator.task.sections.sandbox import AS_IN_IMAGE
from orchestrator.task.sections.types import ValueOrigin
from orchestrator.task.yaml.encoding import read_text
from orchestrator.task.yaml.limits import MAX_GOAL_FILE_BYTES
from orchestrator.task.yaml.read import Tree

FILE = "task.toml"

_CANARY = re.compile(r"\A(?:[ \t]*(?:<!--.*canary.*-->|#.*canary.*)[ \t]*(?:\n|\Z))*", re.I)
_FROM_HOST = re.compile(r"\$\{([^}:]+)(?::-(.*))?\}")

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
    is_built = (folder / "environment" / "Dockerfile").exists()
    if not (environment.docker_image or is_built):
        advice = "there is no image; add environment/Dockerfile, or environment.docker_image"
        raise refusal(str(file), (), advice)
    uploads = not is_built and (folder / "environment").is_dir()
    solved = (folder / "solution" / "solve.sh").exists()
    task = {
        "goal": _goal(file.with_name("instruction.md")),
        "workspace": {"from_image": True, "source": "environment" if uploads else None},
        "setup": {"command": _MAKE_LOGS, "network": False},
        "sandbox": {
            "kind": "docker",
            **_image(environment, "environment"),
            **_machine(environment, agent),
            "workdir": _workdir(environment),
            "user": agent.user or AS_IN_IMAGE,
            "env": _with_defaults(environment.env),
            "rehearsal_mounts": ["solution:/solution"] if solved else [],
        },
        "budget": {"time": agent.timeout_sec and f"{agent.timeout_sec}s"},
        "score": _score(config, folder, problems, str(file)),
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
    scorer = tree.get("score", {}).get("sandbox", {})
    for path, section in ((("sandbox",), tree["sandbox"]), (("score", "sandbox"), scorer)):
        for name, value in section.get("env", {}).items():
            if value.origin.label == str(file) and _FROM_HOST.fullmatch(value):
                key = (*path, "env", name)
                advice = (
                    f"{value} is not read from this machine, since its value would be stored "
                    f"with the run; add --set {dotted(key)}=VALUE, or =null to go without"
                )
                problems.add(str(file), key, advice)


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


def _image(environment: Environment, context: str) -> dict[str, str]:
    return {"image": environment.docker_image} if environment.docker_image else {"build": context}


def _workdir(environment: Environment) -> str:
    return (environment.workdir or "").rstrip("/") or AS_IN_IMAGE


def _machine(environment: Environment, phase: Phase) -> dict[str, Any]:
    return {
        "cpus": environment.cpus,
        "memory": f"{environment.memory_mb}m" if environment.memory_mb else environment.memory,
        "gpus": environment.gpus or None,
        "network": environment.is_online(phase),
    }


def _score(config: Config, folder: Path, problems: Problems, label: str) -> dict[str, Any]:
    verifier = config.verifier
    own = verifier.environment if verifier.is_separate else None
    sandbox: dict[str, Any] = {
        **(_machine(own, verifier) if own else {"network": config.environment.is_online(verifier)}),
        "user": verifier.user or AS_IN_IMAGE,
        "env": _with_defaults((own.env if own else {}) | verifier.env),
    }
    has_image = (own and own.docker_image) or (folder / "tests" / "Dockerfile").exists()
    holds_tests = verifier.is_separate and has_image
    if holds_tests:
        sandbox |= _image(own or Environment(), "tests")
    elif not (folder / "tests" / "test.sh").exists():
        problems.add(label, (), "there is no tests/test.sh; add the task's tests")
    artifacts = []
    if verifier.is_separate:
        sandbox["workdir"] = _workdir(own or config.environment)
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
    env = _with_defaults(solution.env)
    known = [f"{name}={value}" for name, value in env.items() if not _FROM_HOST.fullmatch(value)]
    return shlex.join([*(["env", *known] if known else []), "bash", "/solution/solve.sh"])


def _with_defaults(env: dict[str, str]) -> dict[str, str]:
    """`${NAME:-default}` is its default. `${NAME}` stays, for `ask_for_the_rest` to find."""
    return {
        name: found[2] if (found := _FROM_HOST.fullmatch(value)) and found[2] is not None else value
        for name, value in env.items()
    }


def _given(data: dict[str, Any]) -> dict[str, Any]:
    """Without what is not set, which as a null or an empty list would override a preset."""
    return {
        key: _given(value) if isinstance(value, dict) else value
        for key, value in data.items()
        if value is not None and value != []
    }
