"""What can be known to be wrong with a task before anything is started or spent."""

from collections.abc import Iterator
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

from orchestrator import models
from orchestrator.errors import InputError
from orchestrator.journal.redaction import secrets_of
from orchestrator.messages import Conversation
from orchestrator.models.endpoint import login
from orchestrator.models.prices import PriceTable, find_price, nearest_claude
from orchestrator.models.wire import check_extra
from orchestrator.sandbox.network.proxy import PROXY_VARIABLES
from orchestrator.startup.exclusions import check_exclusions, exclusion_warnings
from orchestrator.startup.initial_note import read_initial_note
from orchestrator.startup.lessons import check_lesson_store, lesson_warnings
from orchestrator.startup.prompt_values import check_templates, left_out
from orchestrator.startup.secrets import check_secret_names, check_secrets, secret_warnings
from orchestrator.startup.skills import check_skills
from orchestrator.support.units import limits_in_words
from orchestrator.task.schema import Task
from orchestrator.task.sections.model import ModelSpec
from orchestrator.task.sections.signals import JUDGED

UNKNOWN_WINDOW = (
    "The model's context window is unknown, so an instance may overflow it and lose its own note. "
    "Set model.context_window."
)
_SHORT_CACHE = 240  # seconds that a pause may take, with a reply, inside a five-minute cache


def has_long_pauses(task: Task) -> bool:
    checks = [check.timeout for check in (task.score, task.done) if check]
    return max([task.sandbox.command_timeout, *checks]) > _SHORT_CACHE


def prices(task: Task, spec: ModelSpec) -> PriceTable | None:
    return find_price(spec, models.cache_ttl(spec, has_long_pauses(task)))


def check_keys(task: Task, rehearsal: bool = False) -> None:
    """A rehearsal asks no model, but its setup and scorer need their secrets."""
    check_secrets(task)
    if rehearsal:
        return
    if task.agent.login:
        login(task.agent)
    for spec in task.models:
        if not (spec is task.model and does_without_key(task)):
            models.credentials(spec)


def does_without_key(task: Task) -> bool:
    """Whether the agent has a login, the model has no key, and no reviewer or judge needs one."""
    watched = {watch.name for watch in task.reset.signals}
    judged = task.judge.outcome or task.note.check or task.fork or watched & set(JUDGED)
    if not task.agent.login or task.is_reviewed or (judged and not task.judge.model):
        return False
    try:
        models.credentials(task.model)
    except InputError:
        return True
    return False


def check_inheritance(task: Task, talk: Conversation | None) -> None:
    if talk and (task.agent.is_external or not talk.tools):
        raise InputError(
            "Only the built-in agent can go on with another run's conversation, and only with its "
            "own. Start from that run's snapshot 0, or export its work as this task's workspace."
        )


def check_task(task: Task) -> None:
    """Needs no key, engine or network. Raises InputError."""
    check_templates(task)
    read_initial_note(task)
    check_skills(task)
    check_lesson_store(task)
    check_exclusions(task)
    check_mcp_sdk(task)
    for spec in task.models:
        check_extra(spec)
    check_price(task)
    check_secret_names(task)
    written = str(task.dump())
    if any(secret in written for secret in secrets_of(task)):
        raise InputError(
            "The task contains one of your API keys, which would reach the sandbox and the run's "
            "folder. Remove it; model.api_key_env names the variable that holds the model's key."
        )
    source = Path(task.workspace.source).resolve() if task.workspace.source else None
    for name, folder in task.hidden_folders.items():
        if not folder.is_dir():
            raise InputError(f"{name}.hidden must be a folder, and {folder} is not. Put it in one.")
        if folder.resolve() == source:
            raise InputError(f"{name}.hidden is the workspace itself. Give it its own folder.")


def check_mcp_sdk(task: Task) -> None:
    if task.mcp and not find_spec("mcp"):
        raise InputError(
            "mcp needs the MCP SDK. Install it with `pip install 'memento-orchestrator[mcp]'` or, "
            "under pipx, `pipx inject memento-orchestrator mcp`."
        )


def check_price(task: Task) -> None:
    nightly = task.schedule and task.schedule.budget and task.schedule.budget.cost
    for spec in task.models if task.budget.cost or task.reset.cost or nightly else ():
        if prices(task, spec):
            continue
        nearest = nearest_claude(spec.name)
        advice = f"Did you mean {nearest}? If not, give" if nearest else "Give"
        key = "model" if spec is task.model else "judge.model"
        raise InputError(
            f"No price is known for {spec.name}, so a limit on cost cannot be kept. {advice} "
            f"{key}.price: {{input: ..., output: ...}} in US dollars per million tokens, or limit "
            "time or tokens instead."
        )


def warnings(task: Task, rehearsal: bool = False) -> list[str]:
    """Where this task gives up one of the usual guarantees, or is unlikely to be meant."""
    found: list[str] = []
    with suppress(InputError):  # a run has its own copies of the prompts, and outlasts these
        found += left_out(task)
    sandbox = task.sandbox
    score = task.score
    done = task.done
    if rehearsal and task.agent.is_external:
        found.append(f"A rehearsal uses the built-in stand-in, so {task.agent.label} is not tried.")
    if task.agent.login:
        found.append(
            "With agent.login the credential is in the sandbox, and spending is only what the "
            "agent reports afterwards, so a budget can be passed."
        )
    found += _unreachable_resets(task, rehearsal)
    found += secret_warnings(task)
    if isinstance(sandbox.network, tuple):
        found += [
            f"sandbox.env.{name} has no effect, since the allow-list sets it. Remove it."
            for name in sandbox.env
            if name in PROXY_VARIABLES
        ]
    found += exclusion_warnings(task)
    found += lesson_warnings(task, has_key=rehearsal or not does_without_key(task))
    budget = task.budget
    if not (budget.time or budget.tokens or budget.cost or budget.steps):
        found.append(
            "Only budget.attempts limits this run, so an agent that seldom scores can spend "
            "without bound. Add budget.cost or budget.time."
        )
    if not sandbox.capabilities.isolated:
        found.append(
            "The host sandbox isolates nothing: an agent that goes looking can reach the network, "
            "your files and keys, the grader, and earlier transcripts."
        )
    networks = [sandbox.network, sandbox.under(score.sandbox if score else None).network]
    networks += [task.setup.network] if task.setup else []
    if sandbox.capabilities.in_cluster and any(network is not True for network in networks):
        found.append(
            "A NetworkPolicy keeps this run's pods off the network, but orchestrate cannot know "
            "that the cluster enforces it. If its network plug-in ignores policies, or another "
            "policy allows the traffic, the agent can reach the network."
        )
    if not sandbox.capabilities.images and (sandbox.image or sandbox.build):
        found.append(
            f"A {sandbox.kind} sandbox uses this machine's programs, not the task's image."
        )
    if score and not (score.editable or score.protect or score.is_secret):
        found.append("The agent can change its own scorer. Set score.editable, protect or hidden.")
    if done and done.command and not (done.editable or done.protect or done.hidden):
        found.append(
            "The agent can change its acceptance check. Set done.editable, protect or hidden."
        )
    found += [
        f"{name} runs in the live sandbox, where the agent can tamper with it."
        for name, check in (("score", score), ("done", done))
        if check and check.command and check.where == "live"
    ]
    mounted = [source.resolve() for source in sandbox.mounted_here]
    found += [
        f"{name}.hidden lies in a mounted folder, so the agent can read it."
        for name, folder in task.hidden_folders.items()
        if any(map(folder.resolve().is_relative_to, mounted))
    ]
    return found


def _unreachable_resets(task: Task, rehearsal: bool) -> Iterator[str]:
    limits = task.reset.limits if task.reset.enabled else {}
    for unit, budget in task.budget:
        is_scripted = rehearsal and unit == "steps"
        if budget and (limit := limits.get(unit)) and limit >= budget and not is_scripted:
            yield (
                f"A reset at {limits_in_words(**{unit: limit})} will never come, since "
                f"the budget is {limits_in_words(**{unit: budget})}."
            )
