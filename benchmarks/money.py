"""What each preset is billed for the same scripted night, by the fake provider's accounting."""

import itertools
import random
import re
import tempfile
from pathlib import Path

import pytest

from benchmarks.rig import Rig, heading, row
from orchestrator.task.load.presets import presets
from tests.fakes import bash, http_error, say
from tests.harness import SCORE, VALUE, Lab, wants_summary

STEPS = 240
PAUSES = [5] * 6 + [30, 60, 180, 600]  # seconds; with 8 s a reply, 240 steps take about 6.5 hours


class Night:
    """Commands take their time on the provider's clock alone. Midway, the run is resumed."""

    def __init__(self) -> None:
        self.now = 0.0
        self._steps = itertools.count(1)
        self._chance = random.Random(0)

    def __call__(self, seen):
        self.now += 8
        if "under each of" in seen.last:
            headings = re.findall(r"^## .*", seen.last, re.MULTILINE)
            return say("\n".join(f"{heading}\n{'word ' * 120}" for heading in headings))
        if wants_summary(seen) or not seen.tools:
            return say("word " * 800)
        if (step := next(self._steps)) == STEPS // 2 + 10:
            return http_error(402, "No credit")
        self.now += self._chance.choice(PAUSES)
        scoring = f"; echo {step} > value; score" if step % 10 == 0 else ""
        return bash(f"seq -f 'line %g of step {step}' 150{scoring}", thinking="thought " * 150)


def _could_be_read(requests: list) -> int:
    """For each request, the longest earlier one that it extends."""
    total = 0
    latest = {}
    for seen in requests:
        messages = seen.body["messages"]
        key = (seen.system, seen.first)
        earlier = [
            s
            for s in latest.get(key, [])
            if messages[: len(s.body["messages"])] == s.body["messages"]
        ]
        total += max((s.usage.context for s in earlier), default=0)
        seen.readable = bool(earlier)
        latest[key] = [*latest.get(key, [])[-7:], seen]
    return total


def money(rig: Rig) -> None:
    heading("preset", "billed", "tokens", "largest context", "of the readable prefix, read")
    for preset in [name for name in presets() if name != "no-forget"]:
        with (
            tempfile.TemporaryDirectory(dir=rig.root) as root,
            pytest.MonkeyPatch.context() as patch,
        ):
            lab = Lab(Path(root), patch)
            night = Night()
            provider = lab.serve(night, window=1_000_000, clock=lambda night=night: night.now)
            keys = {"budget": {"steps": STEPS}, "reset": {"steps": STEPS // 4}}
            lab.run(files=VALUE, strategy=preset, score=SCORE, **keys)
            night.now += 300
            spent = lab.resume()["spent"]
            billed = [seen for seen in provider.requests if seen.usage.context]
            readable = _could_be_read(billed)
            read = sum(seen.usage.cache_read for seen in billed if seen.readable)
            largest = max(seen.usage.context for seen in billed)
            cells = (
                f"${spent['cost']:.2f}",
                f"{spent['tokens'] / 1e6:.1f}M",
                f"{largest / 1000:.0f}k",
            )
            row(f"`{preset}`", *cells, f"{read / readable:.1%}")
            lab.close()
