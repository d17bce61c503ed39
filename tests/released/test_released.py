"""What a release offered or stored keeps working. Never edit or rewrite the files here: add."""

import json
import tarfile
from pathlib import Path

import pytest

from tests.harness import in_turn
from tests.released import surface
from tests.released.observed import PROBES


def test_no_released_name_is_gone():
    declared = {line for line in surface.released() if line.split()[0] not in PROBES}
    assert declared - {*surface.current()} == set()


@pytest.mark.parametrize(
    "kind", [pytest.param(x, marks=[pytest.mark.slow] * (x == "compared")) for x in PROBES]
)
def test_no_name_that_shows_only_in_use_is_gone(lab, kind):
    released = {line for line in surface.released() if line.split()[0] == kind}
    assert released
    assert released - {*PROBES[kind](lab)} == set()


def test_a_field_that_is_added_to_a_stored_record_has_a_default():
    released = surface.released()
    required = [(owner, f.encode_name) for owner, f in surface.stored_fields() if f.required]
    assert ("stored scored", "value") in required
    assert [x for x in required if x[0] in released and ".".join(x) not in released] == []


def unpack(lab, name):
    """The folder of a run that was killed. Each of its steps scored one more than the last."""
    with tarfile.open(Path(__file__).with_name(f"{name}.tar.xz")) as archive:
        archive.extraction_filter = lambda member, _: member
        archive.extractall(lab.runs)
    return lab.status()


def test_a_run_killed_in_its_second_round_opens_and_resumes(lab):
    before = unpack(lab, "format-1-forked")
    assert (before["reason"], before["spent"]["steps"], before["best"]) == ("crash", 9, 10)
    assert [i["lane"] for i in before["instances"]] == [2, 3, 4]

    provider = lab.serve(in_turn("echo $(($(cat value) + 10)) > value"))
    after = lab.resume()
    assert (after["reason"], after["spent"]["steps"], after["best"]) == ("budget_steps", 16, 20)
    assert [i["lane"] for i in after["instances"]] == [2, 3, 4, 5]
    assert "try-10" in provider.requests[0].raw
    assert (lab.workspace / "value").read_text() == "20\n"
    assert "try-2" in (lab.folder.path / "report.html").read_text()


@pytest.mark.slow
def test_a_run_of_an_outside_agent_opens_and_resumes(lab):
    before = unpack(lab, "format-1-outside")
    assert (before["reason"], before["spent"]["steps"], before["best"]) == ("crash", 4, 5)
    assert json.loads(lab.cli("diagnose", "run", "--json"))["instances"][0]["steps"] == 3

    provider = lab.serve(in_turn("echo 9 > value"))
    after = lab.resume()
    assert (after["reason"], after["spent"]["steps"], after["best"]) == ("budget_steps", 6, 9)
    assert after["instances"][0] == before["instances"][0]
    assert "Tried things." in provider.requests[0].first
