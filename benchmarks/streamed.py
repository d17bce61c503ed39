"""What streaming costs beside a shared folder, on a local engine."""

import statistics

from benchmarks.rig import Rig, heading, row
from benchmarks.scale import CHANGE_ONE_FILE, many_files

ROUNDS = 3
TRANSPORTS = ("mount", "stream")


def streamed(rig: Rig) -> None:
    source = str(many_files(rig))
    steps: dict[str, list[float]] = {name: [] for name in TRANSPORTS}
    launches: dict[str, list[float]] = {name: [] for name in TRANSPORTS}
    resets = {}
    for _ in range(ROUNDS):
        for name in TRANSPORTS:
            sandbox = {"image": rig.image, "transport": name}
            run = rig.run(rig.script(), sandbox=sandbox, budget={"steps": 101, "cost": 10_000})
            steps[name].append(run.overhead(1, 100))
            launches[name].append(run.to_first_request * 1000)
    for name in TRANSPORTS:
        task = {"workspace": source, "reset": {"steps": 2}, "budget": {"steps": 22}}
        sandbox = {"image": rig.image, "transport": name}
        resets[name] = rig.run(rig.script(CHANGE_ONE_FILE), sandbox=sandbox, **task).gaps("note")

    heading("", *TRANSPORTS, "ratio")
    for title, found, summary in [
        ("a step, median of the first 100", steps, statistics.median),
        ("launch to first request", launches, statistics.median),
        ("a reset with 20,000 untouched files, median of ten", resets, statistics.median),
        ("the slowest of those", resets, max),
    ]:
        figures = [summary(found[name]) for name in TRANSPORTS]
        row(title, *(f"{x:.1f} ms" for x in figures), f"{figures[1] / figures[0]:.2f}")
