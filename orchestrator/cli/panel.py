"""The live panel at the foot of a terminal."""

from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime

from rich.console import Console, RenderableType
from rich.live import Live
from rich.panel import Panel
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from orchestrator.journal import events as e
from orchestrator.journal.lanes import Instance
from orchestrator.journal.narration import describe_call, narrate
from orchestrator.journal.state import RunState
from orchestrator.supervisor.gauges import budget_gauges, reset_gauges
from orchestrator.task.units import format_score, rough_count, rough_duration, rough_money
from orchestrator.text import printable

_AMOUNTS: dict[str, Callable[[float], str]] = {
    "time": rough_duration,
    "cost": rough_money,
}
_LONG_ACTION = 5  # seconds, after which the panel counts them
_SEPARATOR = "  ·  "
# After these, and until the next event, the agent is at work and its clock runs.
_AT_WORK = (e.Requested, e.CallStarted, e.Tick)


class LivePanel:
    """Drawn by Rich's own thread, so that a slow terminal does not hold up a step."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._state: RunState | None = None
        self._action, self._action_began = "starting", datetime.now(UTC)
        self._console = Console()
        self._live = Live(
            console=self._console,
            get_renderable=self._render,
            refresh_per_second=4,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )

    def keeps(self, event: e.Event) -> bool:
        """Steps pass through the panel; only what is worth scrolling back for is printed."""
        is_chore = isinstance(event, e.Busy) and event.instance
        return not (is_chore or isinstance(event, e.Replied))

    def update(self, event: e.Event, state: RunState) -> None:
        self._state = state
        if action := _action(event, state):
            self._action, self._action_began = action, event.time

    def print(self, text: str) -> None:
        style = "yellow" if "  warning: " in text else "green" if "(new best)" in text else ""
        line = Text(printable(text), style)
        line.highlight_regex(r"^\d\d:\d\d:\d\d", "dim")
        with suppress(OSError):
            self._live.start()
            self._console.print(line)

    def close(self) -> None:
        with suppress(OSError):
            self._live.stop()

    def _render(self) -> RenderableType:
        if self._state is None:
            return Text()
        grid = _grid(self._state, bar_width=min(self._console.width // 4, 30))
        lasted = _since(self._action_began)
        timer = f"({rough_duration(lasted)}) " if lasted >= _LONG_ACTION else ""
        grid.add_row("now", Text.assemble((timer, "dim"), self._action))
        title = f"{self._name}{' (REHEARSAL)' if self._state.created.rehearsal else ''}"
        return Panel(grid, title=Text(title, "bold"), title_align="left")


def _action(event: e.Event, state: RunState) -> str | None:
    """What is under way from this event on. News, such as a trigger, leaves that as it was."""
    match event:
        case e.Requested(purpose="work"):
            return "the model is replying"
        case e.CallStarted(thread=int(thread)):
            call = state.threads[thread].unanswered.get(event.call)
            return describe_call(call) if call else None
        case e.Busy() | e.Waiting() | e.InstanceStarted() | e.Replied() | e.Scored():
            return narrate(event, state)
    return None


def _since(time: datetime) -> float:
    return max((datetime.now(UTC) - time).total_seconds(), 0)


def _grid(state: RunState, bar_width: int) -> Table:
    unrecorded = _since(state.latest.time) if isinstance(state.latest, _AT_WORK) else 0
    grid = Table.grid(padding=(0, 2), expand=True)
    grid.add_column(style="dim", width=8)
    grid.add_column(ratio=1, no_wrap=True, overflow="ellipsis")

    for lane in list(state.lanes.values()):
        if lane.instance:
            grid.add_row("instance", Text(_instance(state, lane.instance, unrecorded)))
    for gauge in budget_gauges(state, unrecorded):
        name = gauge.name.removeprefix("budget_")
        amount = _AMOUNTS.get(name, rough_count)
        row = Table.grid(padding=(0, 2))
        row.add_row(
            ProgressBar(gauge.limit, gauge.used, width=bar_width, complete_style="cyan"),
            f"{amount(gauge.used)} of {amount(gauge.limit)}",
        )
        grid.add_row(name, row)
    spent = state.spent
    totals = [rough_money(spent.cost), f"{rough_count(spent.tokens)} tokens"]
    grid.add_row("spent", _SEPARATOR.join([*totals, rough_duration(spent.seconds + unrecorded)]))
    if state.best:
        baseline = format_score(state.baseline.value if state.baseline else None)
        best = (format_score(state.best.value), "bold")
        grid.add_row("best", Text.assemble(best, f"{_SEPARATOR}baseline {baseline}"))
    return grid


def _instance(state: RunState, instance: Instance, unrecorded: float) -> str:
    thread = instance.threads.get("work")
    lane = f" in lane {instance.lane}" if len(state.lanes) > 1 else ""
    parts = [
        f"{instance.number}{lane}, step {instance.spent.steps}",
        f"context {rough_count(thread.context if thread else 0)}",
    ]
    if instance.ended_by:
        parts.append("handing off")
    elif gauges := reset_gauges(state, instance, unrecorded):
        nearest = max(gauges, key=lambda gauge: gauge.share)
        left = max(nearest.limit - nearest.used, 0)
        amount = _AMOUNTS.get(nearest.name)
        unit = "tokens" if nearest.name == "context" else nearest.name
        parts.append(f"reset in {amount(left) if amount else f'{rough_count(left)} {unit}'}")
    return _SEPARATOR.join(parts)
