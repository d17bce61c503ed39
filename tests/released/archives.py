"""What release 0.1.0 left in /tmp/demo. Never write an archive anew: add another.

Each holds `runs/`, the user's own files, and in `then/` what that release printed or sent.
"""

import json
import tarfile
from pathlib import Path

import pytest

MADE_IN = "/tmp/demo"


def unpack(lab, name):
    with tarfile.open(Path(__file__).with_name(f"format-1-{name}.tar.xz")) as archive:
        archive.extraction_filter = lambda member, _: member
        archive.extractall(lab.root)


def then(lab, name):
    return json.loads((lab.root / "then" / f"{name}.json").read_text())


def moved(lab, data):
    """As if it had been made in the lab's folder."""
    return json.loads(json.dumps(data).replace(MADE_IN, str(lab.root)))


def printed(lab, *arguments):
    """What a command prints with --json. Warnings go to stderr, and are left out."""
    process = lab.start(*arguments, "--json")
    out, err = process.communicate(timeout=170)
    assert process.returncode == 0, out + err
    return json.loads(out)


def as_far_as(old, new):
    """`new`, without the keys that have been added since `old`."""
    if isinstance(old, dict):
        return {key: as_far_as(value, new[key]) for key, value in old.items()}
    if isinstance(old, list):
        return [as_far_as(*pair) for pair in zip(old, new, strict=True)]
    return old if isinstance(old, float) and new == pytest.approx(old) else new


def same_status(lab):
    """Check that the run reads as it did to the release, and return its status."""
    old = moved(lab, then(lab, "status"))
    del old["message"]  # prose
    new = lab.status()
    assert as_far_as(old, new) == old
    return new
