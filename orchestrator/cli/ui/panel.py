"""The live panel at the foot of a terminal."""

from collections.abc import Iterator
from contextlib import suppress

from rich.console import Console, RenderableType
from rich.live import Live
from rich.panel import Panel
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from orchestrator.diagnose.run import ActiveSignals
from orchestrator.journal import events as e
from orchestrator.journal.state.lane import InstanceState, LaneState
from orchestrator.journal.state.run import RunState
from orchestrator.report.data.activity import Activity, rough_amount, unrecorded_seconds
from orchestrator.supervisor.limits.usage import budget_usage, lane_usage, reset_usage
from orchestrator.support.text import one_line, printable
from orchestrator.support.units import format_score, rough_count, rough_duration, rough_money

_SEPARATOR = "  ·  "


class LivePanel:
    """Drawn by Rich's own thread, so that a slow terminal does not hold up a step."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._state: RunState | None = None
        self._activity = Activity()
        self._signals = ActiveSignals()
        self._console = Console()
        self._live = Live(
            console=self._console,
            get_renderable=self.__rich__,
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
        self._signals.apply(event, state)
        self._activity.apply(event, state)

    def print(self, text: str, style: str = "") -> None:
        line = Text(printable(text), style)
        line.highlight_regex(r"^\d\d:\d\d:\d\d", "dim")
        with suppress(OSError):
            self._live.start()
            self._console.print(line)

    def close(self) -> None:
        with suppress(OSError):
            self._live.stop()

    def __rich__(self) -> RenderableType:
        if self._state is None:
            return Text()
        grid = _grid(self._state, self._signals, bar_width=min(self._console.width // 4, 30))
        grid.add_row("now", Text.assemble((self._activity.timer, "dim"), self._activity.action))
        title = f"{self._name}{' (REHEARSAL)' if self._state.created.rehearsal else ''}"
        return Panel(grid, title=Text(title, "bold"), title_align="left")


def _grid(state: RunState, signals: ActiveSignals, bar_width: int) -> Table:
    unrecorded = unrecorded_seconds(state)
    grid = Table.grid(padding=(0, 2), expand=True)
    grid.add_column(style="dim", width=8)
    grid.add_column(ratio=1, no_wrap=True, overflow="ellipsis")

    for label, text in _lanes(state, signals, unrecorded):
        grid.add_row(label, text)
    for usage in budget_usage(state, unrecorded):
        name = usage.name.removeprefix("budget_")
        row = Table.grid(padding=(0, 2))
        row.add_row(
            ProgressBar(usage.limit, usage.used, width=bar_width, complete_style="cyan"),
            f"{rough_amount(name, usage.used)} of {rough_amount(name, usage.limit)}",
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


def _lanes(
    state: RunState, signals: ActiveSignals, unrecorded: float
) -> Iterator[tuple[str, Text]]:
    """The rows of the open round, and of each lane that is at work."""
    lanes = [state.lanes[state.leader]]
    if forked := state.round:
        # Another thread applies events, and may not have made the round's lanes yet.
        lanes = [lane for branch in forked.branches if (lane := state.lanes.get(branch.lane))]
        yield "round", Text(_round(forked, lanes))
    for lane in lanes:
        if (instance := lane.instance) and not instance.parked:
            yield "instance", Text(_instance(state, instance, unrecorded))
            for signal in signals.by_lane.get(lane.number, ()):
                label = " (model-labelled)" if isinstance(signal, e.Signalled) else ""
                yield (
                    "signal",
                    Text(one_line(f"{signal.name}{label}: {signal.evidence}", 300), "yellow"),
                )


def _round(forked: e.Forked, lanes: list[LaneState]) -> str:
    finished = sum(lane.finished is not None for lane in lanes)
    scores = [
        f"lane {lane.number}: {format_score(best.value)}"
        for lane in lanes
        if lane.spent.steps and (best := lane.best)
    ]
    return _SEPARATOR.join([f"{forked.round}, {finished} of {len(lanes)} lanes finished", *scores])


def _instance(state: RunState, instance: InstanceState, unrecorded: float) -> str:
    thread = instance.threads.get("work")
    lane = f" in lane {instance.lane}" if state.rounds else ""
    parts = [
        f"{instance.number}{lane}, step {instance.spent.steps}",
        f"context {rough_count(thread.context if thread else 0)}",
    ]
    usages = reset_usage(state, instance, unrecorded)
    if instance.ended_by:
        parts.append("handing off")
    elif usages := usages + lane_usage(state, instance.lane, unrecorded):
        nearest = max(usages, key=lambda usage: usage.share)
        left = max(nearest.limit - nearest.used, 0)
        unit: str = "tokens" if nearest.unit == "context" else nearest.unit
        unit = unit.removesuffix("s") if left == 1 else unit
        what = "lane ends" if nearest.name == "share" else "reset"
        named = "" if unit in ("time", "cost") else f" {unit}"
        parts.append(f"{what} in {rough_amount(unit, left)}{named}")
    return _SEPARATOR.join(parts)
