import errno
import mmap
import os
import shutil
import time
from contextlib import ExitStack

import psutil
import pytest

from orchestrator.snapshots.capture import SnapshotCapture
from orchestrator.snapshots.store import Store
from orchestrator.snapshots.trees import changes, check_out, graft
from orchestrator.support.file_times import are_reliable


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "store")


@pytest.fixture
def work(tmp_path):
    (tmp_path / "work").mkdir()
    return tmp_path / "work"


@pytest.fixture
def take(store, work):
    return SnapshotCapture(store, work, "lane").take


def write(folder, files, age=3600):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
        os.utime(folder / name, (time.time() - age,) * 2)


def contents(store, tree, target):
    check_out(store, tree, target)
    return {str(p.relative_to(target)): p.read_text() for p in target.rglob("*") if p.is_file()}


def test_a_snapshot_comes_back_as_it_was_and_shares_nothing(store, work, take, tmp_path):
    write(work, {".git/HEAD": "ref", "sub/.git/x": "nested", "run.sh": "#!", "zeros": "\0" * 99})
    (work / "run.sh").chmod(0o751)
    (work / "empty").mkdir(0o700)
    (work / "link").symlink_to(tmp_path)
    tree = take()
    check_out(store, tree, tmp_path / "a")
    assert SnapshotCapture(store, tmp_path / "a", "copy").take() == tree
    assert (tmp_path / "a/run.sh").stat().st_mode & 0o777 == 0o751
    assert (tmp_path / "a/link").is_symlink()
    (tmp_path / "a/run.sh").write_text("changed")
    check_out(store, tree, tmp_path / "b")
    assert (tmp_path / "b/run.sh").read_text() == "#!"


def test_a_snapshot_costs_only_what_changed_and_can_be_dropped(store, work, take, tmp_path):
    write(work, {f"d{n % 10}/f{n}": str(n) for n in range(200)})
    first, objects = take(), store.root / "objects"
    before = set(objects.iterdir())
    write(work, {"d3/f3": "new"})
    second = take()
    assert len(set(objects.iterdir()) - before) == 3  # the file, its folder and the top
    assert [path for path, _, _ in changes(store, first, second)] == ["d3/f3"]
    store.keep_only([first])
    assert set(objects.iterdir()) == before


def test_a_change_that_hides_from_size_and_mtime_is_seen(work, take):
    write(work, {"a": "one"})
    time.sleep(0.1)
    first, stamp = take(), (work / "a").stat().st_mtime_ns
    (work / "a").write_text("two")
    os.utime(work / "a", ns=(stamp, stamp))
    assert take() != first

    with (work / "a").open("r+b") as file, mmap.mmap(file.fileno(), 0) as mapped:
        mapped[:1] = b"x"
        time.sleep(0.1)
        second = take()
        mapped[:1] = b"y"
        assert take() != second


def test_what_is_nested_too_deeply_is_left_out_and_named(store, work):
    write(work, {"d/" * 150 + "f": "deep", "top": "kept"})
    capture = SnapshotCapture(store, work, "lane")
    assert b"top" in store.listing(bytes.fromhex(capture.take()))
    assert len(capture.skipped) == 1


@pytest.mark.parametrize(
    ("patterns", "expected"),
    [
        (["a.py"], {"a.py": "new", "t/x.py": "old", "t/gone": "old"}),
        (["t"], {"a.py": "old", "t/x.py": "new", "t/[id].txt": "new"}),
        (["**/*.py"], {"a.py": "new", "t/x.py": "new", "t/gone": "old", "n/b.py": "new"}),
        (["t/[id].txt", "t/gone"], {"a.py": "old", "t/x.py": "old", "t/[id].txt": "new"}),
    ],
)
def test_grafting_takes_exactly_what_the_patterns_match(
    store, work, take, tmp_path, patterns, expected
):
    write(work, dict.fromkeys(["a.py", "t/x.py", "t/gone"], "old"))
    old = take()
    (work / "t/gone").unlink()
    write(work, dict.fromkeys(["a.py", "t/x.py", "t/[id].txt", "n/b.py"], "new"))
    assert contents(store, graft(store, old, take(), patterns), tmp_path / "out") == expected


@pytest.mark.parametrize("restarted", [False, True])
def test_a_snapshot_that_was_never_kept_does_not_spoil_the_next(
    store, work, take, tmp_path, restarted
):
    kept = take()
    write(work, {"a": "new"})
    time.sleep(0.1)
    take()
    store.keep_only([kept])
    take = SnapshotCapture(Store(store.root), work, "lane").take if restarted else take
    assert contents(store, take(), tmp_path / "out") == {"a": "new"}


def bytes_read():
    return psutil.Process().io_counters().read_chars


def test_new_files_that_have_not_changed_since_are_not_read_again(store, work, take):
    if not are_reliable(work):
        pytest.skip("on this file system a new file is read until it is 35 seconds old")
    (work / "weights").write_bytes(os.urandom(8 << 20))
    first = take()
    before = bytes_read()
    assert take() == first
    assert bytes_read() - before < 1 << 20


@pytest.mark.parametrize(("files", "size"), [(1, 2 << 20), (250, 1)])
def test_a_job_that_keeps_its_files_mapped_is_seen_to_write(store, work, take, files, size):
    with ExitStack() as stack:
        maps = []
        for number in range(files):
            with (work / str(number)).open("w+b") as file:
                file.truncate(size)
                maps.append(stack.enter_context(mmap.mmap(file.fileno(), 0)))
        trees = []
        for letter in (b"x", b"y"):
            for mapped in maps:
                mapped[:1] = letter
            time.sleep(0.1)
            trees.append(take())
    assert len(list(changes(store, *trees))) == files


def test_a_new_file_that_is_deleted_again_leaves_the_snapshot(work, take):
    write(work, {"old": "old"})
    time.sleep(0.1)
    first = take()
    (work / "new").write_text("new")
    assert take() != first
    (work / "new").unlink()
    assert take() == first


def test_what_is_excluded_is_not_stored(store, work, tmp_path):
    kept = {"a.py", "out/raw", ".git/logs/HEAD"}
    write(work, dict.fromkeys([*kept, "a.pt", "out/b.pt", "logs/x", "data/raw/y"], ""))
    tree = SnapshotCapture(store, work, "lane", ["*.pt", "logs", "data/raw"]).take()
    assert contents(store, tree, tmp_path / "out").keys() == kept


def test_a_copy_to_another_disk_that_was_cut_short_leaves_no_half_file(
    store, work, take, tmp_path, monkeypatch
):
    def refuse_link(source, target):
        raise OSError(errno.EXDEV, "another disk")

    def fill_disk(source, target):
        open(target, "w").close()
        raise OSError(errno.ENOSPC, "the disk is full")

    write(work, {"weights": "all of them"})
    tree = take()
    other = Store(tmp_path / "other")
    monkeypatch.setattr(os, "link", refuse_link)
    with monkeypatch.context() as full:
        full.setattr(shutil, "copyfile", fill_disk)
        with pytest.raises(OSError, match="full"):
            store.share([tree], other)
    assert other.size == 0
    store.share([tree], other)
    assert contents(other, tree, tmp_path / "out") == {"weights": "all of them"}
    assert other.size == store.size


def test_a_full_disk_fails_a_snapshot_and_does_not_leave_the_file_out(
    store, work, take, tmp_path, monkeypatch
):
    def fill_disk(descriptor, size):
        raise OSError(errno.ENOSPC, "the disk is full")

    write(work, {"sub/weights": "all of them"})
    with monkeypatch.context() as full:
        full.setattr(store, "add_file", fill_disk)
        with pytest.raises(OSError, match="full"):
            take()
    assert contents(store, take(), tmp_path / "out") == {"sub/weights": "all of them"}
