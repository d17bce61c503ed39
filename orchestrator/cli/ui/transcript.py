"""A run's transcript as plain text."""

from orchestrator.journal import events as e
from orchestrator.journal.describe import describe_state
from orchestrator.journal.state.run import RunState
from orchestrator.report.data.transcript_items import transcript_item, whose_thread
from orchestrator.support.text import one_line
from orchestrator.support.units import rough_count


class TextTranscript:
    """Only headings start at the margin, so nothing that an agent writes can pass for one."""

    def __init__(self) -> None:
        self._asides: dict[int | None, str] = {}  # by thread
        self._thread: int | None = None  # under whose heading the last lines stand

    def text_of(self, event: e.Event, state: RunState) -> str | None:
        if isinstance(event, e.Requested | e.CallStarted):  # half of all events, and never shown
            return None
        if isinstance(event, e.ThreadOpened):
            self._asides[event.thread] = whose_thread(event)
        if isinstance(event, e.RunEnded):
            ended = f"the run {describe_state(event.state, event.reason)}. {event.message}"
            return self._heading(event, state, ended)
        if not (item := transcript_item(event, state)):
            return None
        lines = []
        if isinstance(event, e.Replied):
            context = f"{rough_count(event.usage.context)} context"
            lines.append(self._heading(event, state, f"{item.label}, {context}"))
        elif isinstance(event, e.Prompted):
            lines.append(self._heading(event, state, f"{item.label} ({event.why})"))
        elif item.headline or event.thread != self._thread:
            lines.append(self._heading(event, state, item.headline or "a call ends"))
        for _, label, text in item.texts:
            # Every kind of line break is indented here, and `say` removes the escapes.
            lines.append("\n    ".join([f"  {label}:", *text.strip("\r\n").splitlines()]))
        return "\n".join(lines)

    def _heading(self, event: e.Event, state: RunState, text: str) -> str:
        self._thread = event.thread
        whose = [f"lane {event.lane}" if state.rounds else "", self._asides.get(event.thread)]
        prefix = "".join(f"{who}: " for who in whose if who)
        return f"{event.time.astimezone():%Y-%m-%d %H:%M:%S}  {prefix}{one_line(text, 500)}"
