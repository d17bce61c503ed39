"""What a scoring costs beside files that did not change, and what a run keeps on disk."""

import os
import shutil
import statistics
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

from benchmarks.rig import ORCHESTRATE, Rig, heading, row

SCORE = {"command": "cat value", "direction": "maximize", "editable": ["value"]}
_SCORINGS = 9
_THINKING = 3  # seconds for a reply


def _median_ms(work: Callable[[], object]) -> float:
    seconds = []
    for _ in range(5):
        began = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - began)
    return statistics.median(seconds) * 1000


def _command(*words: object) -> Callable[[], object]:
    return lambda: subprocess.run([*map(str, words)], stdout=subprocess.DEVNULL, check=True)


def _walk(folder: str | Path) -> None:
    with os.scandir(folder) as entries:
        for entry in entries:
            entry.stat(follow_symlinks=False)
            if entry.is_dir(follow_symlinks=False):
                _walk(entry.path)


def _workspace(rig: Rig, files: int, megabytes: int) -> Path:
    source = rig.folder()
    (source / "value").write_text("0\n")
    (source / ".gitignore").write_text("data/\n")
    for n in range(files):
        folder = source / "data" / str(n // 100)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{n}.txt").write_text(os.urandom(256).hex())
    if megabytes:
        (source / "data").mkdir(exist_ok=True)
        with (source / "data" / "weights").open("wb") as file:
            file.writelines(os.urandom(1 << 20) for _ in range(megabytes))
    return source


def _waits(rig: Rig, source: Path, delay: float) -> tuple[float, list[float]]:
    """The median wait for `score`, each time a new best; and two bare walks of that workspace."""
    script = rig.script("echo {n} > value; score", delay=delay)
    run = rig.run(script, workspace=str(source), score=SCORE, budget={"steps": _SCORINGS + 1})
    folder = run.folder / "runs/run"
    assert int((folder / "best/value").read_text()) == _SCORINGS + 1
    find = _command("find", folder / "workspace", "-printf", "%s %T@ %C@")
    walks = [_median_ms(lambda: _walk(folder / "workspace")), _median_ms(find)]
    shutil.rmtree(run.folder)
    return statistics.median(run.gaps("step")), walks


def _scoring(rig: Rig, sizes: list[tuple[int, int]]) -> None:
    bare = _command("docker", "run", "--rm", "--network=none", rig.image, "true")
    heading(
        "untouched",
        f"`score` after a reply of {_THINKING} s",
        "`score` back to back",
        "a bare walk in Python",
        "`find`",
        "`docker run --rm`",
    )
    for files, megabytes in sizes:
        source = _workspace(rig, files, megabytes)
        paced, walks = _waits(rig, source, _THINKING)
        hurried, _ = _waits(rig, source, 0)
        shutil.rmtree(source)
        label = f"one file of {megabytes:,} MB" if megabytes else f"{files:,} files"
        row(label, *(f"{ms:,.0f} ms" for ms in (paced, hurried, *walks, _median_ms(bare))))


def scoring(rig: Rig) -> None:
    _scoring(rig, [(0, 0), (10_000, 0), (100_000, 0), (200_000, 0), (0, 300), (0, 3000)])


def small_scoring(rig: Rig) -> None:
    _scoring(rig, [(0, 0), (10_000, 0), (0, 300)])


def _stored_mb(folder: Path) -> int:
    return int(subprocess.check_output(["du", "-sm", folder / "runs/run/.state"]).split()[0])


def _checkpoints(rig: Rig, sizes: list[int]) -> None:
    instances = 12
    heading(
        f"a checkpoint that each of {instances} instances rewrites",
        "written",
        "`max_size`",
        "snapshots at the end",
        "after `clean --snapshots`",
        "a reset",
    )
    for megabytes in sizes:
        script = rig.script(f"head -c {megabytes}M /dev/urandom > model.pt")
        task = {"budget": {"steps": instances}, "reset": {"steps": 1}}
        run = rig.run(script, snapshots={"max_size": f"{megabytes * 5}m"}, **task)
        stored = [_stored_mb(run.folder)]
        _command(*ORCHESTRATE, "clean", "--snapshots", "--runs-dir", run.folder / "runs")()
        stored.append(_stored_mb(run.folder))
        shutil.rmtree(run.folder)
        figures = (megabytes, megabytes * instances, megabytes * 5, *stored)
        reset = statistics.median(run.gaps("note"))
        row(*(f"{mb:,} MB" for mb in figures), f"{reset:,.0f} ms")


def checkpoints(rig: Rig) -> None:
    _checkpoints(rig, [100, 1000])


def small_checkpoints(rig: Rig) -> None:
    _checkpoints(rig, [100])
