"""Scenarios that are only safe inside the container of docker-compose.yml. Each prints JSON."""

import json
import sys
import tempfile
from pathlib import Path

import pytest

from orchestrator.journal import events as e
from tests.harness import SCORE, VALUE, Lab, in_turn


def full_disk(lab):
    filler = lab.root / "filler"
    script = in_turn("echo 5 > value; score", f"cat /dev/zero > {filler}", "seq 99999 > more")
    full = lab.run(script, VALUE, score=SCORE, budget={"steps": 6})
    assert lab.status() == full
    filler.unlink()
    return [full, lab.resume()]


def nearly_full_disk(lab):
    leave_little = f"head -c $(($(stat -f -c '%a * %S - %b * %S / 20' .))) /dev/zero > {lab.root}/x"
    status = lab.run(in_turn(leave_little), budget={"steps": 1})
    (lab.root / "x").unlink()
    return [status, [warned.text for warned in lab.events(e.Warned)]]


def deleted_workspace(lab):
    script = in_turn("echo 5 > value; score", 'rm -rf "$WORKSPACE" "$TMPDIR"', "echo 7 > value")
    return lab.run(script, VALUE, score=SCORE)


if __name__ == "__main__":
    with pytest.MonkeyPatch.context() as patch:
        lab = Lab(Path(tempfile.mkdtemp(dir="/small")), patch)
        print(json.dumps(globals()[sys.argv[1]](lab)))
