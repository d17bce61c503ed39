"""`${NAME}` in a Harbor task. It is read from this machine only if the user names it a secret."""

import re

from orchestrator.task.load.problems import KeyPath, Problems, dotted
from orchestrator.task.sections.types import Scalar
from orchestrator.task.yaml.read import Tree

_FROM_HOST = re.compile(r"\$\{([^}:]+)(?::-(.*))?\}")


def resolve_variables(tree: Tree, label: str, problems: Problems) -> None:
    """`tree` has all its layers by now. `label` is the origin of what the Harbor task wrote."""
    agent = tree["sandbox"]
    scorer = tree.get("score", {}).get("sandbox", {})
    _resolve(agent, ("sandbox",), _secrets(agent), label, problems)
    _resolve(scorer, ("score", "sandbox"), _secrets(agent) + _secrets(scorer), label, problems)


def with_defaults(env: dict[str, str]) -> dict[str, str]:
    """`${NAME:-default}` is its default, and `${NAME}` is left out."""
    matches = {name: _FROM_HOST.fullmatch(value) for name, value in env.items()}
    values = {name: found[2] if found else env[name] for name, found in matches.items()}
    return {name: value for name, value in values.items() if value is not None}


def _secrets(section: Tree) -> list[str]:
    written = section.get("secrets", [])
    return [str(name).strip() for name in (written if isinstance(written, list) else [written])]


def _resolve(
    section: Tree, path: KeyPath, secrets: list[str], label: str, problems: Problems
) -> None:
    env = section.get("env", {})
    for name, value in list(env.items()):
        found = value.origin.label == label and _FROM_HOST.fullmatch(value)
        if not found:
            continue
        source, default = found.groups()
        if name in secrets:
            del env[name]
        elif source in secrets:
            env[name] = Scalar(f"${{{source}}}", value.origin, quoted=True)
        elif default is not None:
            env[name] = Scalar(default, value.origin, quoted=True)
        else:
            key = (*path, "env", name)
            advice = (
                f"the task asks for your variable {source}, and gets none that you do not name; "
                f"to give it as a secret, add --set '{dotted(path)}.secrets=[{source}]'; "
                f"or add --set {dotted(key)}=VALUE, or =null to go without"
            )
            problems.add(label, key, advice)
