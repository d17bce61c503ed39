"""Skimming a journal gives the status that a full replay gives."""

from types import SimpleNamespace
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrator.journal import reader
from orchestrator.journal.folder import RunFolder
from orchestrator.journal.status import read_status, status_of
from tests.released.archives import unpack
from tests.report.journals import write_journal

repeatable = settings(derandomize=True, deadline=None)


def check_skimming(data, journal, folder):
    """Cut the journal after any line, and skim up to any earlier one."""
    lines = journal.read_bytes().splitlines(keepends=True)
    lines = lines[: data.draw(st.integers(1, len(lines)), "lines kept")]
    in_full = lines[-data.draw(st.integers(1, len(lines)), "lines read in full") :]
    folder.journal.write_bytes(b"".join(lines))
    with patch.object(reader, "_READ_IN_FULL", sum(map(len, in_full))):
        skimmed = read_status(folder)
    assert skimmed == status_of(folder, reader.replay(folder.journal), supervised=False)


@pytest.fixture(scope="module", params=["finished", "forked", "outside", "schedule", "stalled"])
def released(request, tmp_path_factory):
    root = tmp_path_factory.mktemp(request.param)
    unpack(SimpleNamespace(root=root), request.param)
    return min(root.rglob("journal.jsonl"))


@repeatable
@given(data=st.data())
def test_a_released_run_skims_as_it_replays(tmp_path_factory, released, data):
    check_skimming(data, released, RunFolder(tmp_path_factory.mktemp("cut")))


@repeatable
@given(data=st.data(), steps=st.integers(0, 30), each=st.integers(1, 10), every=st.integers(1, 5))
def test_a_run_of_any_shape_skims_as_it_replays(tmp_path_factory, data, steps, each, every):
    folder = write_journal(tmp_path_factory.mktemp("run"), steps, each, score_every=every)
    check_skimming(data, folder.journal, folder)
