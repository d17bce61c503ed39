"""The one way in which a run is set going, whoever asks: a command, a schedule or a comparison."""

import asyncio
from collections.abc import Sequence
from contextlib import AsyncExitStack, suppress

from orchestrator.errors import InputError
from orchestrator.journal import events as e
from orchestrator.journal.folder import RunFolder
from orchestrator.journal.state.run import RunState
from orchestrator.journal.status import Status
from orchestrator.journal.writer import Journal, Listener
from orchestrator.report import kept_current
from orchestrator.runner import webhook
from orchestrator.runner.keep_awake import kept_awake
from orchestrator.settings import load_settings
from orchestrator.supervisor.log import logbook
from orchestrator.supervisor.session import resume_run
from orchestrator.support.aio import in_thread


async def launch(
    folder: RunFolder,
    sets: Sequence[str] = (),
    listeners: Sequence[Listener] = (),
    window: e.WindowOpened | None = None,
    in_comparison: bool = False,
) -> Status:
    """Supervise a run. If cancelled, it pauses the run and returns. Raises InputError.

    A run in a comparison calls no webhook and keeps no image: there are too many.
    """
    settings = load_settings()
    is_news = False

    def notice_work(event: e.Event, state: RunState) -> None:
        nonlocal is_news
        is_news = True  # a run that had already finished writes nothing

    async with AsyncExitStack() as stack:
        stack.enter_context(kept_awake())
        listeners = [*listeners, notice_work, await stack.enter_async_context(kept_current(folder))]
        status = await resume_run(folder, sets, listeners, window, extendable=not in_comparison)
        with suppress(asyncio.CancelledError):  # the run is over, and its status is still wanted
            url = settings.webhook
            notice = webhook.ended(status) if is_news else None
            if (
                not in_comparison
                and url
                and notice
                and (problem := await webhook.post(url, settings.webhook_format, notice))
            ):
                await _warn(folder, problem, listeners, settings.log_level)
            await stack.aclose()
    return status


async def _warn(folder: RunFolder, text: str, listeners: Sequence[Listener], level: str) -> None:
    """Add a warning to a run that has ended, unless someone has taken it up since."""
    with (
        suppress(InputError, OSError),
        await in_thread(Journal, folder) as journal,
        logbook(journal, level),
    ):
        journal.listeners += listeners
        journal.append(e.Warned(text))
