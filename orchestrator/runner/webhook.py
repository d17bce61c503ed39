"""Tells a webhook how a run ended, or that it did not start."""

import asyncio
from typing import Any

from orchestrator.journal.describe import describe_state
from orchestrator.journal.redaction import Redactor
from orchestrator.journal.status import Status
from orchestrator.lessons.review import awaiting_in_words, awaiting_review
from orchestrator.runner.webhook_formats import BODIES, LONGEST_TEXT, Notice, format_of
from orchestrator.settings import WebhookFormat, secrets
from orchestrator.support.aio import backoff, in_thread
from orchestrator.support.text import one_line
from orchestrator.support.units import format_score, rough_duration, rough_money

TRIES = 3
DEADLINE = 15.0  # seconds, for all of them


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
    if awaiting := awaiting_review(status):
        parts.append(f"{awaiting_in_words(len(awaiting))}.")
    return " ".join([*parts, status.message or ""]).strip()


def ended(status: Status) -> Notice | None:
    """None where a person ended the run, and so knows."""
    if status.reason in ("stop", "signal"):
        return None
    # Notes stay on this machine.
    run = {key: value for key, value in status.to_dict().items() if key != "instances"}
    run["message"] = status.message and _fit_to_send(status.message)
    if status.lessons:
        run["lessons"]["awaiting_review"] = [lesson.id for lesson in awaiting_review(status)]
    label = " (a rehearsal)" if status.rehearsal else ""
    return _notice("ended", status.name, f"{status.name}{label} {outcome(status)}", run)


def not_started(name: str, problem: str) -> Notice:
    return _notice("not_started", name, f"{name} did not start: {problem}", None)


def _notice(event: str, name: str, text: str, run: dict[str, Any] | None) -> Notice:
    return Notice(event, name, _fit_to_send(text), run)


def _fit_to_send(text: str) -> str:
    return one_line(Redactor(secrets()).redact(text), LONGEST_TEXT)


async def post(url: str, format: WebhookFormat | None, notice: Notice) -> str | None:
    """What went wrong, if anything did. It never repeats the URL, which is a secret."""
    try:
        async with asyncio.timeout(DEADLINE):
            for failures in range(1, TRIES + 1):
                problem, may_pass = await in_thread(_send, url, format, notice)
                if not may_pass or failures == TRIES:
                    break
                await asyncio.sleep(backoff(failures))
    except TimeoutError:
        problem = f"no answer in {rough_duration(DEADLINE)}"
    remedy = "Check ORCHESTRATE_WEBHOOK and ORCHESTRATE_WEBHOOK_FORMAT."
    return problem and f"The webhook failed ({problem}). {remedy}"


def _send(url: str, format: WebhookFormat | None, notice: Notice) -> tuple[str | None, bool]:
    """The problem, and whether it may pass."""
    import httpx2

    try:
        body = BODIES[format or format_of(url)](notice)
        headers = {"content-type": body.content_type}
        with httpx2.stream(
            "POST", url, content=body.data, headers=headers, timeout=DEADLINE
        ) as response:
            code = response.status_code
    except Exception as error:  # a bad URL or proxy raises all sorts, and none may harm a run
        return type(error).__name__, isinstance(error, httpx2.TransportError)
    return None if code < 300 else f"HTTP {code}", code == 429 or code >= 500
