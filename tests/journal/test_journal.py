import json
import resource
import shutil
from pathlib import Path

import msgspec
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import orchestrator
from orchestrator import InputError
from orchestrator.journal import events as e
from orchestrator.journal.clock import WorkClock
from orchestrator.journal.folder import RunFolder
from orchestrator.journal.reader import JournalReader, replay
from orchestrator.journal.redaction import Redactor
from orchestrator.journal.status import read_status, status_of
from orchestrator.journal.writer import Journal

STORED = Path(__file__).parent / "stored"
LINES = (STORED / "format-1/journal.jsonl").read_bytes().splitlines(keepends=True)


@pytest.fixture
def folder(tmp_path):
    return RunFolder(shutil.copytree(STORED / "format-1", tmp_path / "old", symlinks=True))


@pytest.mark.parametrize("stored", sorted(STORED.glob("format-*")), ids=lambda path: path.name)
def test_a_run_of_every_released_format_opens_and_resumes(lab, stored):
    """These folders were written by earlier versions. Never write one anew: add another."""
    shutil.copytree(stored, lab.folder.path, symlinks=True)
    before = lab.status()
    assert (before["state"], before["baseline"], before["best"]) == ("interrupted", 1, 5)
    assert "Tried five." in before["instances"][0]["note"]

    provider = lab.serve()
    after = lab.resume()
    assert (after["state"], after["spent"]["steps"], after["best"]) == ("finished", 6, 7)
    assert after["instances"][0] == before["instances"][0]
    assert provider.requests[0].turn == 2
    assert "Pinned by a person." in provider.requests[-1].system
    assert (lab.folder.best / "value").read_text() == "7\n"


def test_every_line_has_its_place_in_the_run():
    for seq, line in enumerate(LINES, 1):
        event = json.loads(line)
        assert event.keys() >= {"seq", "time", "type", "lane", "instance", "thread"}
        assert event["seq"] == seq


@settings(
    derandomize=True, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture]
)
@given(cuts=st.lists(st.integers(len(LINES[0]), sum(map(len, LINES))), min_size=1, max_size=5))
def test_a_journal_cut_anywhere_reads_as_its_whole_lines(tmp_path, cuts):
    path, data = tmp_path / "journal", b"".join(LINES)
    follower = JournalReader(path)
    for cut in sorted(cuts):
        path.write_bytes(data[:cut])
        whole = [json.loads(line) for line in LINES[: data[:cut].count(b"\n")]]
        usages = [event["usage"] for event in whole if "usage" in event]
        for state in (replay(path), follower.read()):
            assert state.latest.seq == len(whole)
            assert state.spent.tokens == sum(
                n for u in usages for k, n in u.items() if k != "thinking"
            )


def test_writing_goes_on_after_a_torn_line(folder, monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", "sk-a-secret-key")
    folder.journal.write_bytes(b"".join(LINES) + b'{"type":"rep\x00\x00')
    with Journal(folder) as journal:
        assert journal.append(e.Warned("a sk-a-secret-key")).text == "a [redacted]"
    assert replay(folder.journal).latest.seq == len(LINES) + 1


@pytest.mark.parametrize("line", [b"garbage\n", b"\xff\xfe\n", b"{}\n", b"", LINES[3]])
def test_damage_is_reported_by_line_and_nothing_is_overwritten(folder, line):
    damaged = b"".join([*LINES[:4], line, *LINES[5:]])
    folder.journal.write_bytes(damaged)
    with pytest.raises(InputError, match="line 5, is damaged"):
        orchestrator.resume(folder.path)
    assert folder.journal.read_bytes() == damaged
    assert not folder.is_locked()


def test_a_secret_is_redacted_from_text_bytes_and_json():
    secret = 'a "quoted" \\ clé'
    redactor = Redactor([secret, "another"])
    text = f"{secret}, another"
    assert redactor.redact(text) == "[redacted], [redacted]"
    assert redactor.redact_bytes(text.encode()) == b"[redacted], [redacted]"
    assert redactor.redact_json(msgspec.json.encode(text)) == b'"[redacted], [redacted]"'


def test_a_newer_journal_is_refused_clearly(folder):
    folder.journal.write_bytes(b'{"type": "anything", "format": 99}\n')
    with pytest.raises(InputError, match="newer orchestrate: upgrade"):
        orchestrator.status(folder.path)


def test_the_clock_counts_only_time_in_which_work_was_possible():
    now = [0.0]
    clock = WorkClock(100, lambda: now[0])

    def wait(seconds):
        now[0] += seconds
        return clock.read()

    assert wait(1) == 100
    with clock.running():
        assert wait(1) == 101
        with clock.paused():
            assert wait(1) == 101
        assert wait(8 * 3600) == 103  # a sleep
        clock.rewind(102)
        assert wait(1) == 103


def test_skimming_a_long_journal_gives_the_same_status(folder, monkeypatch):
    monkeypatch.setattr("orchestrator.journal.reader._READ_IN_FULL", len(LINES[-1]))
    assert len(list(JournalReader(folder.journal, skim=True).events())) < len(LINES) - 10
    assert read_status(folder) == status_of(folder, replay(folder.journal), supervised=False)


def test_a_write_that_fails_leaves_no_half_line(folder):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    with Journal(folder) as journal:
        resource.setrlimit(resource.RLIMIT_FSIZE, (folder.journal.stat().st_size + 10, before[1]))
        try:
            with pytest.raises(OSError, match="too large"):
                journal.append(e.Warned("lost"))
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, before)
        journal.append(e.Warned("kept"))
    assert replay(folder.journal).latest.text == "kept"


def test_an_event_of_a_newer_version_is_not_called_damage(folder):
    folder.journal.write_bytes(b"".join(LINES) + b'{"type":"from_the_future"}\n')
    with pytest.raises(InputError, match="this version does not know"):
        replay(folder.journal)
