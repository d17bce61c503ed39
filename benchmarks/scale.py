"""orchestrate alone: large workspaces, long nights, many runs at once, deadlines, the gateway."""

import json
import os
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.rig import HERE, LINES, ORCHESTRATE, Rig, heading, row

CHANGE_ONE_FILE = "head -c 4096 /dev/urandom > 7/700.txt"


def _events(run: Path, *types: str) -> list[dict]:
    with (run / "journal.jsonl").open() as journal:
        return [event for event in map(json.loads, journal) if event["type"] in types]


def _store_mb(folder: Path) -> float:
    return (
        sum(f.stat().st_blocks for f in folder.glob("runs/run/.state/snapshots/objects/*"))
        * 512
        / 1e6
    )


def many_files(rig: Rig) -> Path:
    """A repository of 20,000 files of 4 kB."""
    source = rig.folder()
    for n in range(20_000):
        (source / str(n // 100)).mkdir(exist_ok=True)
        file = source / str(n // 100) / f"{n}.txt"
        file.write_text(os.urandom(2048).hex())
        os.utime(file, (time.time() - 3600,) * 2)
    git = [
        "git",
        "-C",
        source,
        "-c",
        "gc.auto=0",
        "-c",
        "user.name=b",
        "-c",
        "user.email=b@b.invalid",
    ]
    for words in (["init"], ["add", "-A"], ["commit", "-m", "b"], ["gc"]):
        subprocess.run([*git, *words], capture_output=True, check=True)
    return source


def resets(rig: Rig) -> None:
    task = {"workspace": str(many_files(rig)), "reset": {"steps": 2}}
    short = rig.run(rig.script(CHANGE_ONE_FILE), budget={"steps": 2}, **task)
    long = rig.run(rig.script(CHANGE_ONE_FILE, note_delay=2), budget={"steps": 22}, **task)
    gaps = long.gaps("note")
    instant = rig.run(rig.script(CHANGE_ONE_FILE), budget={"steps": 22}, **task).gaps("note")
    heading("20,000 files of 4 kB", "measured")
    row(
        "a reset after a note of 2 s: median, and slowest of 10",
        f"{statistics.median(gaps):.0f} ms, {max(gaps):.0f} ms",
    )
    row(
        "disk for each reset that changes one file",
        f"{(_store_mb(long.folder) - _store_mb(short.folder)) * 100:.0f} kB",
    )

    row(
        "the same, if the note takes no time",
        f"{statistics.median(instant):.0f} ms, {max(instant):.0f} ms",
    )

    hung = rig.run(
        rig.script("sleep 600"),
        budget={"steps": 99, "instances": 5},
        reset={"every": "2s", "grace": "1s"},
    )
    late = [
        b["arrived"] - a["arrived"] - 3 for a, b in zip(hung.log[::2], hung.log[1::2], strict=True)
    ]
    row(
        "a hung command: the note is asked this long after deadline and grace",
        f"{max(late) * 1000:.0f} ms at most",
    )


def long_night(rig: Rig) -> None:
    url = rig.script()
    folder = rig.folder(budget={"steps": 30_000}, reset={"steps": 300})
    night = rig.measure([*ORCHESTRATE, "run", "task.yaml"], folder, url, count_others=True)
    steps = [entry for entry in night.log if entry["kind"] == "step"]

    def memory(first: int, last: int) -> str:
        span = steps[first]["arrived"], steps[last]["arrived"]
        return f"{max(mb for at, mb in night.memory if span[0] <= at <= span[1]):.0f} MB"

    def timed(*arguments: str) -> str:
        runs = [rig.measure([*ORCHESTRATE, *arguments], night.folder, url) for _ in range(3)]
        return f"{statistics.median(run.seconds for run in runs):.2f} s"

    gaps = night.gaps("step")
    heading("30,000 steps in 100 instances", "measured")
    row(
        "overhead in the first instance, and the last",
        f"{statistics.median(gaps[:299]):.1f} ms, {statistics.median(gaps[-299:]):.1f} ms",
    )
    row("memory in the first instance, and the last", f"{memory(0, 299)}, {memory(-300, -1)}")
    row("the most with every process that it starts", f"{night.peak_with_others_mb:.0f} MB")
    row("`status`", timed("status", "run"))
    row("`report`", timed("report", "run"))
    more = [*ORCHESTRATE, "resume", "run", "--set", "budget.steps=30001"]
    row(
        "`resume`, to its first request",
        f"{rig.measure(more, night.folder, rig.script()).to_first_request:.2f} s",
    )


def many_runs(rig: Rig) -> None:
    steps = 30
    delay = 2
    arms = {"a": {"carry": []}, "b": {"carry": [], "note": {"max_tokens": 999}}}
    folder = rig.folder(budget={"steps": steps}, compare={"arms": arms, "repeats": 32})
    command = [*ORCHESTRATE, "compare", "task.yaml", "--jobs", "64", "--name", "all"]
    whole = rig.measure(command, folder, rig.script(LINES, delay=delay))
    spans = []
    for run in folder.glob("runs/all/runs/*/"):
        first, *_, last = _events(run, "requested", "call_answered")
        spans.append((last["clock"] - first["clock"]) / (steps * delay) - 1)
    heading(f"{len(spans)} runs at once, {steps} replies of {delay} s each", "measured")
    row(
        "first request to last result, above the ideal: median, and worst",
        f"{statistics.median(spans):.1%}, {max(spans):.1%}",
    )
    row("the whole command, with starting and removing containers", f"{whole.seconds:.0f} s")
    row("peak memory", f"{whole.peak_mb:.0f} MB")


def _added_to_first_byte(rig: Rig, kilobytes: int) -> tuple[float, float]:
    """Median milliseconds above a direct request: through a bare relay, and through the gateway."""

    def median(folder: Path) -> float:
        return statistics.median(json.loads((folder / "first-byte-ms.json").read_text()))

    source = rig.folder()
    program = shutil.copy(HERE / "contenders/first_byte.py", source)
    command = [sys.executable, program, str(kilobytes)]
    relay = [sys.executable, str(HERE / "contenders/bare_relay.py"), *command]
    direct, bare = (
        median(rig.measure(each, rig.folder(), rig.script("true")).folder)
        for each in (command, relay)
    )
    agent = {"command": f"python3 first_byte.py {kilobytes}"}
    task = {"agent": agent, "workspace": str(source), "carry": [], "budget": {"steps": 100}}
    ours = median(rig.run(rig.script("true"), **task).folder / "runs/run/workspace")
    return bare - direct, ours - direct


def small_things(rig: Rig) -> None:
    heading("added to a reply's first byte", "by a bare relay", "by the gateway")
    for kilobytes in (0, 600):
        rounds = [_added_to_first_byte(rig, kilobytes) for _ in range(5)]
        added = (f"{statistics.median(each):.1f} ms" for each in zip(*rounds, strict=True))
        row(f"requests of {kilobytes}-{kilobytes + 80} kB", *added)
    heading("", "measured")
    helps = []
    for _ in range(9):
        began = time.perf_counter()
        subprocess.run([*ORCHESTRATE, "--help"], capture_output=True, check=True)
        helps.append(time.perf_counter() - began)
    row("`orchestrate --help`", f"{statistics.median(helps):.2f} s")
