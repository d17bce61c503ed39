"""Tells a webhook how a run ended: JSON for programs, with a `text` that Slack shows."""

import asyncio
import html
from typing import Any

from orchestrator.journal.describe import describe_state
from orchestrator.journal.redaction import Redactor
from orchestrator.journal.status import Status
from orchestrator.settings import secrets
from orchestrator.support.aio import backoff, in_thread
from orchestrator.support.text import one_line
from orchestrator.support.units import format_score, rough_duration, rough_money

SCHEMA = 1
TRIES = 3
DEADLINE = 15.0  # seconds, for all of them
_LONGEST_MESSAGE = 500

Notice = dict[str, Any]


def outcome(status: Status) -> str:
    """How a run ended, as the rest of a sentence that opens with its name."""
    parts = [f"{describe_state(status.state, status.reason)}."]
    if status.best is not None:
        parts.append(f"Best {format_score(status.best)}, from {format_score(status.baseline)}.")
    if status.confirmation and status.confirmation.verdict:
        parts.append(status.confirmation.verdict)
    if status.instances:
        spent = status.spent
        parts.append(f"In all: {rough_duration(spent.seconds)}, {rough_money(spent.cost)}.")
    return " ".join([*parts, status.message or ""]).strip()


def ended(status: Status) -> Notice | None:
    """None where a person ended the run, and so knows."""
    if status.reason in ("stop", "signal"):
        return None
    # Notes stay on this machine.
    run = {key: value for key, value in status.to_dict().items() if key != "instances"}
    run["message"] = status.message and _fit_to_send(status.message)
    label = " (a rehearsal)" if status.rehearsal else ""
    return _notice("ended", status.name, f"{status.name}{label} {outcome(status)}", run)


def not_started(name: str, problem: str) -> Notice:
    return _notice("not_started", name, f"{name} did not start: {problem}", None)


def _notice(event: str, name: str, text: str, run: dict[str, Any] | None) -> Notice:
    # Unescaped, Slack would take <!channel> in a scorer's output for a call to everyone.
    text = html.escape(_fit_to_send(text), quote=False)
    return {"schema": SCHEMA, "event": event, "name": name, "text": text, "run": run}


def _fit_to_send(text: str) -> str:
    return one_line(Redactor(secrets()).redact(text), _LONGEST_MESSAGE)


async def post(url: str, notice: Notice) -> str | None:
    """What went wrong, if anything did. It never repeats the URL, which is a secret."""
    try:
        async with asyncio.timeout(DEADLINE):
            for failures in range(1, TRIES + 1):
                problem, may_pass = await in_thread(_send, url, notice)
                if not may_pass or failures == TRIES:
                    break
                await asyncio.sleep(backoff(failures))
    except TimeoutError:
        problem = f"no answer in {rough_duration(DEADLINE)}"
    return problem and f"The webhook failed ({problem}). Check ORCHESTRATE_WEBHOOK."


def _send(url: str, notice: Notice) -> tuple[str | None, bool]:
    """The problem, and whether it may pass."""
    import httpx2

    try:
        with httpx2.stream("POST", url, json=notice, timeout=DEADLINE) as response:
            code = response.status_code
    except Exception as error:  # a bad URL or proxy raises all sorts, and none may harm a run
        return type(error).__name__, isinstance(error, httpx2.TransportError)
    return None if code < 300 else f"HTTP {code}", code == 429 or code >= 500
