"""The run folder's copy of a streamed workspace equals the volume, and only changes move."""

import mmap
import os
import random
import shutil
import signal
import socket
import stat

import pytest

from orchestrator.sandbox.base import SandboxDown
from orchestrator.sandbox.common.control_folder import ControlFolder
from orchestrator.sandbox.streamed import connection
from orchestrator.support.file_times import are_reliable
from orchestrator.support.files import remove

LONG_AGO = (10**9, 10**9)


def contents(root):
    found = {}
    for folder, folders, files in os.walk(root):
        for path in (os.path.join(folder, name) for name in folders + files):
            info = os.lstat(path)
            held = os.readlink(path) if stat.S_ISLNK(info.st_mode) else None
            if stat.S_ISREG(info.st_mode):
                with open(path, "rb") as file:
                    held = file.read(), info.st_mtime_ns
            found[os.path.relpath(path, root)] = info.st_mode, held
    return found


def change_at_random(root, chance):
    names = ["a", "b", "é 日本", os.fsdecode(b"\xff\n"), "-rf"]
    folders = [root, *(root / x for x, (mode, _) in contents(root).items() if stat.S_ISDIR(mode))]
    path = chance.choice(folders) / chance.choice(names)
    what = chance.choice(["file", "file", "folder", "folder", "link", "fifo", "mode", "gone"])
    if what == "mode":
        if path.exists() and not path.is_symlink():
            path.chmod(chance.choice([0o700, 0o755, 0o1777]))
        return
    remove(path)
    if what == "file":
        path.write_bytes(chance.randbytes(chance.choice([0, 5, 5, 1_200_000])))
        os.utime(path, LONG_AGO)  # so that only its ctime shows the change
    elif what == "folder":
        path.mkdir()
    elif what == "link":
        path.symlink_to(chance.choice(["a", "..", "/nowhere"]))
    elif what == "fifo":
        os.mkfifo(path)


@pytest.mark.parametrize("seed", range(2))
def test_any_change_on_either_side_is_carried_over(sides, seed):
    chance = random.Random(seed)
    sides.push()
    for turn in range(24):
        is_pull = chance.random() < 0.6
        original = sides.there if is_pull else sides.here
        for root in [original] * 5 + [sides.here, sides.there]:
            change_at_random(root, chance)
        expected = contents(original)
        if turn % 10 == 9:
            sides.restart()
        if is_pull:
            assert sides.pull() == []
        else:
            sides.copy.become_original()
            sides.push()
        assert contents(sides.here) == contents(sides.there) == expected


def test_only_what_changed_crosses_the_link(sides):
    for number in range(300):
        (sides.here / str(number)).write_bytes(os.urandom(1000))
    sides.push()
    (sides.there / "checkpoint").write_bytes(os.urandom(3_000_000))
    with (sides.there / "sparse").open("wb") as file:
        file.seek(50 << 30)
        file.write(b"end")
    sides.pull()
    assert sides.received < 3_200_000
    with (sides.here / "sparse").open("rb") as file:
        file.seek((50 << 30) - 1)
        assert file.read() == b"\0end"

    sides.received = 0
    (sides.there / "7").write_text("changed")
    (sides.there / "checkpoint").touch()
    sides.pull()
    assert (sides.here / "7").read_text() == "changed"
    assert sides.received < 2000 or not are_reliable(sides.there)


def test_a_write_through_an_open_mmap_is_not_missed(sides):
    sides.push()
    (sides.there / "array").write_bytes(b"00")
    with (sides.there / "array").open("r+b") as file, mmap.mmap(file.fileno(), 2) as mapped:
        for value in (b"11", b"22"):
            mapped[:] = value
            sides.pull()
            assert (sides.here / "array").read_bytes() == value


def test_what_snapshots_leave_out_is_fetched_only_when_all_is_asked_for(sides, monkeypatch):
    sides.push()
    for name in ("logs/run", ".git/logs/HEAD"):
        (sides.there / name).parent.mkdir(parents=True)
        (sides.there / name).write_text("text")
    monkeypatch.chdir(sides.there)
    with socket.socket(socket.AF_UNIX) as server:
        server.bind("socket")
    assert sides.pull("logs") == []
    assert set(contents(sides.here)) == {".git", ".git/logs", ".git/logs/HEAD"}
    sides.pull()
    sides.pull("logs")
    assert (sides.here / "logs/run").read_text() == "text"


def test_a_link_in_the_copy_is_never_written_through(sides, tmp_path):
    (tmp_path / "outside").mkdir()
    sides.push()
    (sides.there / "folder").symlink_to(tmp_path / "outside")
    sides.pull()
    (sides.there / "folder").unlink()
    (sides.there / "folder").mkdir()
    (sides.there / "folder/file").touch()
    sides.pull()
    assert (sides.here / "folder/file").exists()
    assert list((tmp_path / "outside").iterdir()) == []


def test_a_damaged_file_never_replaces_the_good_one(sides):
    (sides.here / "weights").write_bytes(b"old")
    sides.push()
    (sides.there / "weights").write_bytes(b"GOOD" * 100)
    sides.damage = lambda data: data.replace(b"GOOD", b"EVIL", 1)
    with pytest.raises(SandboxDown, match="'weights' arrived with the wrong hash"):
        sides.pull()
    assert [(x.name, x.read_bytes()) for x in sides.here.iterdir()] == [("weights", b"old")]
    sides.damage = bytes
    sides.pull()
    assert (sides.here / "weights").read_bytes() == b"GOOD" * 100


def test_a_link_that_breaks_in_mid_file_leaves_no_part_of_it(sides):
    sides.push()
    (sides.there / "weights").write_bytes(os.urandom(20_000_000))

    def cut_off(data):
        if sides.received > 1_500_000:
            sides.processes[0].kill()
        return data

    sides.damage = cut_off
    with pytest.raises(SandboxDown):
        sides.pull()
    assert list(sides.here.iterdir()) == []
    sides.damage = bytes
    sides.restart()
    sides.pull()
    assert contents(sides.here) == contents(sides.there)


def test_a_link_that_falls_silent_is_given_up(sides, monkeypatch):
    sides.push()
    monkeypatch.setattr(connection, "SILENCE", 1)
    sides.restart()
    sides.processes[-1].send_signal(signal.SIGSTOP)
    with pytest.raises(SandboxDown, match="connection to the sandbox was lost"):
        sides.pull()


def test_a_new_volume_is_filled_from_the_copy_and_never_empties_it(sides):
    (sides.here / "work").write_text("a night's")
    sides.push()
    (sides.there / "work").unlink()
    sides.pull(volume="second")
    sides.push("second")
    assert (sides.here / "work").read_text() == (sides.there / "work").read_text() == "a night's"


def test_edits_made_during_a_pause_reach_the_sandbox_and_nothing_else_is_undone(sides):
    for name in ("edited", "deleted", "log"):
        (sides.here / name).write_text("first")
    sides.push()
    (sides.there / "log").write_text("newer, and left out of snapshots")
    sides.pull("log")
    sides.copy.note_pause()
    shutil.copytree(sides.here, sides.root / "backup")
    shutil.rmtree(sides.here)
    (sides.root / "backup").rename(sides.here)
    (sides.here / "edited").write_text("by a person")
    (sides.here / "deleted").unlink()
    sides.restart()
    sides.pull("log")
    assert {x.name: x.read_text() for x in sides.there.iterdir()} == {
        "edited": "by a person",
        "log": "newer, and left out of snapshots",
    }


def test_one_scoring_cannot_leave_a_message_for_the_next(sides):
    (sides.here / "folder").mkdir()
    for name in ("read", "forged", "linked"):
        (sides.here / name).write_text("first")
        os.utime(sides.here / name, LONG_AGO)
    sides.push()
    there = sides.there
    (there / "read").read_text()
    (there / "forged").write_text("other")
    os.utime(there / "forged", LONG_AGO)
    os.link(there / "linked", there / "folder/second name")
    for folder in (there, there / "folder"):
        os.utime(folder, (42, 42))
        folder.chmod(0o701)
        if hasattr(os, "setxattr") and are_reliable(there):
            os.setxattr(folder, "user.answer", b"42")
    sides.copy.become_original()
    sides.push()
    assert (there / "read").stat().st_atime == LONG_AGO[0]
    assert (there / "linked").stat().st_nlink == 1
    for folder in (there, there / "folder"):
        assert folder.stat().st_mtime != 42
        assert stat.S_IMODE(folder.stat().st_mode) != 0o701
        assert "user.answer" not in os.listxattr(folder)
    assert contents(there) == contents(sides.here)


def test_a_paused_run_that_was_copied_without_its_times_undoes_no_work(sides):
    for name in ("weights", "script", "settings"):
        (sides.here / name).write_text("first")
    sides.push()
    (sides.there / "weights").write_text("a night's")
    for text in ("second", "first"):
        sides.pull("weights", "settings")
        sides.copy.note_pause()
        os.utime(sides.here / "weights")
        (sides.here / "script").chmod(0o755)
        (sides.here / "settings").write_text(text)
        sides.restart()
        sides.push()
        assert (sides.there / "weights").read_text() == "a night's"
        assert (sides.there / "settings").read_text() == text
        assert os.access(sides.there / "script", os.X_OK)


def test_a_call_that_fails_in_the_sidecar_keeps_its_errno_and_the_link(sides):
    with pytest.raises(FileNotFoundError, match="In the sandbox"):
        sides.connection.call(ControlFolder.append, "io/missing", b"more")
    with pytest.raises(SandboxDown):  # as for a command that began under an earlier link
        sides.connection.call(ControlFolder.ends, "unknown")
    assert sides.connection.call(ControlFolder.requests) == []
