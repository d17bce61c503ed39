"""The same 300 steps, in orchestrate, two peers and the floor."""

import statistics
from collections.abc import Callable
from pathlib import Path

from benchmarks.rig import HERE, LINES, ORCHESTRATE, Measured, Rig, heading, row

PEERS = str(HERE.parent / ".cache/peers/bin/python")
STEPS = 300
ROUNDS = 3


def _one(rig: Rig, name: str, command: str, steps: int, count_others: bool = False) -> Measured:
    programs = {
        "floor": [PEERS, str(HERE / "contenders/floor.py")],
        "mini-swe-agent": [PEERS, str(HERE / "contenders/mini.py"), rig.image, str(steps + 1)],
        "Inspect": [PEERS, str(HERE / "contenders/inspect_loop.py")],
        "orchestrate": [*ORCHESTRATE, "run", "task.yaml"],
    }
    folder = rig.folder(budget={"steps": steps + 1, "cost": 10_000})
    more = name in ("orchestrate", "mini-swe-agent")  # these stop at a limit of their own
    script = rig.script(command, steps=steps + more)
    return rig.measure(programs[name], folder, script, count_others)


def side_by_side(
    rig: Rig, names: tuple[str, ...] = ("floor", "mini-swe-agent", "Inspect", "orchestrate")
) -> None:
    runs: dict[str, list[Measured]] = {name: [] for name in names}
    for _ in range(ROUNDS):  # in turn, so that the machine's moods fall on all alike
        for name in names:
            runs[name].append(_one(rig, name, LINES, STEPS))

    def line(title: str, unit: str, value: Callable[[Measured], float]) -> None:
        medians = [statistics.median(map(value, runs[name])) for name in names]
        row(title, *(f"{m:.1f} {unit}" for m in medians), f"{medians[-1] / medians[0]:.2f}")

    heading("", *names, "ours / floor")
    line("overhead at steps 1-20", "ms", lambda m: m.overhead(1, 20))
    line("overhead at steps 281-300", "ms", lambda m: m.overhead(281, 300))
    line("launch to first request", "s", lambda m: m.to_first_request)
    line("peak memory", "MB", lambda m: m.peak_mb)
    in_all = [
        _one(rig, name, LINES, STEPS, count_others=True).peak_with_others_mb for name in names
    ]
    cells = (f"{mb:.1f} MB" for mb in in_all)
    row("the same, with every process that it starts", *cells, f"{in_all[-1] / in_all[0]:.2f}")
    line("written to files and pipes", "MB", lambda m: m.written_mb)
    flood = "yes 'a line of a flood of output' | head -c 500000000"
    extra = [_one(rig, n, flood, 1).peak_mb - _one(rig, n, "true", 1).peak_mb for n in names[1:]]
    row("more memory when a command prints 500 MB", "", *(f"{mb:.0f} MB" for mb in extra), "")

    ours = runs["orchestrate"][0]
    journal = Path(ours.folder, "runs/run/journal.jsonl").stat().st_size
    print(f"\nThe journal is {journal / ours.log[STEPS]['bytes']:.2f} times the conversation.")


def against_floor(rig: Rig) -> None:
    side_by_side(rig, ("floor", "orchestrate"))
