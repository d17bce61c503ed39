"""Early checks of the variables that a task passes into its sandboxes."""

import re
from collections.abc import Iterator
from contextlib import suppress

from orchestrator.errors import InputError
from orchestrator.journal.redaction import SHORTEST_MASKED, secret_values
from orchestrator.models.endpoint import route_of
from orchestrator.settings import environment
from orchestrator.task.schema import Task
from orchestrator.task.sections.sandbox.secrets import looks_like_token
from orchestrator.task.sections.sandbox.spec import SandboxSpec
from orchestrator.task.sections.types import unwritable

_LONGEST = 32_000
_SECRET_NAME = re.compile(r"(^|_)(TOKEN|SECRET|PASSWORD|(API|ACCESS|SECRET)_?KEY)$", re.IGNORECASE)
_REFERENCE = re.compile(r"\$\{([A-Za-z_]\w*)[^}]*\}|^\$([A-Z_][A-Z0-9_]*)$")


def check_secret_names(task: Task) -> None:
    """What is wrong however many of the secrets are set. Raises InputError."""
    values = secret_values(task)
    model_keys = _model_key_variables(task)
    model_values = {value.strip() for name, value in environment().items() if name in model_keys}
    written = str(task.dump())
    for key, names in task.secret_names.items():
        for name in names:
            value = values.get(name)
            if key != "score.sandbox.secrets" and (name in model_keys or value in model_values):
                raise InputError(
                    f"{key}: {name} holds the model's own key, with which an agent could spend "
                    "outside the budget. Use another key in another variable. Only a scorer may "
                    "have this one, in score.sandbox.secrets."
                )
            if value and len(value) >= SHORTEST_MASKED and value in written:
                raise InputError(
                    f"The task contains the value of {name}, which would be stored in the run's "
                    f"folder. Remove it: {key} passes it by name."
                )


def check_secrets(task: Task) -> None:
    """Whether each secret is set, and can be passed on and masked. Raises InputError."""
    check_secret_names(task)
    if problems := [*_unusable(task)]:
        raise InputError("\n".join(problems))


def secret_warnings(task: Task) -> Iterator[str]:
    """None of them repeats a value."""
    yield from _unusable(task)  # for `check`, which also works on a machine that has no keys
    own = task.score.sandbox if task.score else None
    scorer = task.sandbox.under(own)
    places = [
        ("sandbox.env", _plain(task.sandbox.env, task.sandbox), "sandbox.secrets"),
        ("score.sandbox.env", _plain(own.env, scorer) if own else {}, "score.sandbox.secrets"),
        *((f"mcp.{name}.env", server.env, "sandbox.secrets") for name, server in task.mcp.items()),
    ]
    for place, variables, key in places:
        for name, value in variables.items():
            if found := _REFERENCE.search(value):
                yield (
                    f"{place}.{name} is passed as it is written, and ${found[1] or found[2]} in it "
                    f"is not replaced. To pass a variable of yours, write {key}: [{name}] instead."
                )
            elif looks_like_token(value) or (_SECRET_NAME.search(name) and _is_opaque(value)):
                yield (
                    f"{place}.{name} looks like a token, and is stored in the run's folder and its "
                    f"report. Put it in the environment or in .env, and write {key}: [{name}]."
                )
    score = task.visible_score
    if own and own.secrets and score and score.shows_output and score.show_output is None:
        yield (
            "If the scorer runs the agent's code, that code can print score.sandbox.secrets in a "
            "form that is not masked. Set score.show_output: false, or true to accept that."
        )
    if task.agent.login and task.sandbox.secrets:
        yield "With agent.login there is no gateway, so a secret that is printed reaches the model."


def _plain(env: dict[str, str], sandbox: SandboxSpec) -> dict[str, str]:
    """Without those that give a secret a second name."""
    renamed = sandbox.secret_variables.keys() - sandbox.secrets
    return {name: value for name, value in env.items() if name not in renamed}


def _unusable(task: Task) -> Iterator[str]:
    values = secret_values(task)
    for key, names in task.secret_names.items():
        for name in names:
            value = values.get(name)
            if not value:
                yield f"{key}: {name} is not set. Set it, in the environment or in .env."
            elif len(value) < SHORTEST_MASKED:
                yield (
                    f"{key}: {name} has fewer than {SHORTEST_MASKED} characters, so masking it "
                    "would garble ordinary output. Make it longer or, if it is no secret, use env."
                )
            elif len(value) > _LONGEST or unwritable(value):
                yield (
                    f"{key}: {name} must be text of at most {_LONGEST:,} characters. "
                    "Give anything else as a file in sandbox.mounts."
                )


def _model_key_variables(task: Task) -> set[str]:
    names = {task.agent.login or ""}
    for spec in task.models:
        names.update(spec.secret_variables)
        with suppress(InputError):  # a bad address is reported with the model's key
            names.update(route_of(spec).key_variables)
    return names


def _is_opaque(value: str) -> bool:
    return bool(re.fullmatch(r"[\w+=-][\w+=/.-]{11,}", value))
