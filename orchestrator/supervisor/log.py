"""log.jsonl: a line of JSON for each thing that happened, for people and log collectors."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import structlog
from structlog.typing import FilteringBoundLogger

from orchestrator.journal import events as e
from orchestrator.journal.describe import describe_event
from orchestrator.journal.state.run import RunState
from orchestrator.journal.writer import Journal


@contextmanager
def logbook(journal: Journal, level: str) -> Iterator[FilteringBoundLogger]:
    """Logs the journal's events while it is open. Unlike the journal, it may lose lines."""
    with journal.folder.log.open("ab", buffering=0) as file:

        def write(logger: Any, method: str, line: Any) -> Any:
            with suppress(OSError):
                file.write(f"{journal.redact(line)}\n".encode())
            raise structlog.DropEvent

        log: FilteringBoundLogger = structlog.wrap_logger(
            structlog.ReturnLogger(),
            wrapper_class=structlog.make_filtering_bound_logger(level),
            processors=[
                structlog.processors.add_log_level,
                structlog.processors.TimeStamper(fmt="iso"),
                structlog.processors.format_exc_info,
                structlog.processors.JSONRenderer(),
                write,
            ],
        ).bind(run=journal.folder.name, rehearsal=journal.state.created.rehearsal)

        def listen(event: e.Event, state: RunState) -> None:
            text = describe_event(event, state)
            log.log(
                _level(event, text),
                str(event.__struct_config__.tag),
                seq=event.seq,
                lane=event.lane,
                instance=event.instance,
                **_details(event),
                **({"text": text} if text else {}),
            )

        journal.listeners.append(listen)
        try:
            yield log
        finally:
            journal.listeners.remove(listen)


def _level(event: e.Event, text: str | None) -> int:
    if isinstance(event, e.RunEnded):
        return logging.ERROR if event.state == "failed" else logging.INFO
    if isinstance(event, e.Warned | e.Waiting | e.RequestFailed):
        return logging.WARNING
    return logging.INFO if text else logging.DEBUG


def _details(event: e.Event) -> dict[str, object]:
    if isinstance(event, e.Charged):
        return {"context": event.usage.context, "output": event.usage.output, "cost": event.cost}
    if isinstance(event, e.RunEnded):
        return {"state": event.state, "reason": event.reason, "message": event.message}
    return {}
