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
from orchestrator.journal.narration import narrate
from orchestrator.journal.state import RunState
from orchestrator.supervisor.triggers import budget_gauges, seconds_left
from orchestrator.task.units import format_score, rough_count, rough_duration, rough_money
from orchestrator.text import printable

_AMOUNTS: dict[str, Callable[[float], str]] = {
    "budget_time": rough_duration,
    "budget_cost": rough_money,
}
# After these, and until the next event, the agent is at work and its clock runs.
_AT_WORK = (e.Requested, e.CallStarted, e.Tick)


class LivePanel:
    """Drawn by Rich's own thread, so that a slow terminal does not hold up a step."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._state: RunState | None = None
        self._action = "starting"
        self._live = Live(
            console=Console(),
            get_renderable=self._render,
            refresh_per_second=4,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )

    def update(self, event: e.Event, state: RunState) -> None:
        self._state, self._action = state, narrate(event, state) or self._action
        with suppress(OSError):
            self._live.start()

    def print(self, text: str) -> None:
        style = "yellow" if "  warning: " in text else "green" if "(new best)" in text else ""
        with suppress(OSError):
            self._live.console.print(Text(printable(text), style))

    def close(self) -> None:
        with suppress(OSError):
            self._live.stop()

    def _render(self) -> RenderableType:
        if self._state is None:
            return Text()
        title = f"{self._name}{' (REHEARSAL)' if self._state.created.rehearsal else ''}"
        return Panel(_grid(self._state, self._action), title=Text(title), title_align="left")


def _grid(state: RunState, action: str) -> Table:
    latest, resets = state.latest, state.task.reset.enabled
    since = (datetime.now(UTC) - latest.time).total_seconds()
    unrecorded = since if isinstance(latest, _AT_WORK) else 0
    grid = Table.grid(padding=(0, 2), expand=True)
    grid.add_column(style="dim", width=8)
    grid.add_column(ratio=1, no_wrap=True, overflow="ellipsis")

    for lane in list(state.lanes.values()):
        if instance := lane.instance:
            left = seconds_left(state, instance, unrecorded)
            thread = instance.threads.get("work")
            timer = f"{rough_duration(left)} {'to reset' if resets else 'left'}" if left else ""
            parts = [
                f"{instance.number}, step {instance.spent.steps}",
                f"context {rough_count(thread.context if thread else 0)}",
                "handing off" if instance.ended_by else timer,
            ]
            grid.add_row("instance", Text("  ·  ".join(filter(None, parts))))
    for gauge in budget_gauges(state, unrecorded):
        amount = _AMOUNTS.get(gauge.name, rough_count)
        row = Table.grid(padding=(0, 2))
        row.add_row(
            ProgressBar(gauge.limit, gauge.used, width=30, complete_style="cyan"),
            f"{amount(gauge.used)} of {amount(gauge.limit)}",
        )
        grid.add_row(gauge.name.removeprefix("budget_"), row)
    grid.add_row(
        "spent", f"{rough_money(state.spent.cost)}, {rough_count(state.spent.tokens)} tokens"
    )
    if state.best:
        baseline = format_score(state.baseline.value if state.baseline else None)
        grid.add_row(
            "best", Text(f"{format_score(state.best.value)} (baseline {baseline})", "bold")
        )
    grid.add_row("now", Text(action))
    return grid
