"""A mirror that has been used and updated cannot be told from a fresh copy."""

import itertools
import mmap
import os
import shutil
import stat
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from orchestrator.journal.folder import RunFolder
from orchestrator.snapshots.best_folder import BestFolder
from orchestrator.snapshots.mirror import Mirror
from orchestrator.snapshots.store import Entry, Store
from orchestrator.snapshots.trees import check_out
from orchestrator.support.file_times import are_reliable
from orchestrator.support.files import remove

SOME_DAY = 10**18
NAMES = st.sampled_from([b"a", b"b", b"\xff c"])
FILES = st.tuples(
    st.sampled_from([b"one", b"two"]), st.sampled_from([0o644, 0o755]), st.sampled_from([1, 2])
)
LEAVES = FILES | FILES | st.sampled_from(["link", "fifo"])
NODES = st.recursive(LEAVES, lambda inner: st.dictionaries(NAMES, inner), max_leaves=8)
TREES = st.dictionaries(NAMES, NODES, min_size=2)


def save(store, tree):
    def entry(node):
        if node == "link":
            return Entry(stat.S_IFLNK | 0o777, b"../outside")
        if node == "fifo":
            return Entry(stat.S_IFIFO | 0o644)
        if isinstance(node, tuple):
            content, mode, time = node
            with tempfile.TemporaryFile(buffering=0) as file:
                digest = store.add_file(file.fileno(), file.write(content))
            return Entry(stat.S_IFREG | mode, digest, time * SOME_DAY // 2)
        listing = {name: entry(child) for name, child in node.items()}
        return Entry(stat.S_IFDIR | (0o755 if len(node) % 2 else 0o750), store.add_listing(listing))

    store.begin()
    return entry(tree).ref.hex()


def everything(folder):
    return [folder, *sorted(Path(top, x) for top, a, b in os.walk(folder) for x in a + b)]


def seen(folder):
    """All that a program can learn of the files, but inode numbers and when they were made."""
    found = {}
    for path in everything(folder):
        info = path.lstat()
        facts = [info.st_mode, info.st_uid, info.st_gid, os.listxattr(path, follow_symlinks=False)]
        if stat.S_ISREG(info.st_mode):
            with open(os.open(path, os.O_RDONLY | os.O_NOATIME), "rb") as file:
                facts += [info.st_nlink, info.st_atime_ns, info.st_mtime_ns, file.read()]
        else:
            facts += [info.st_mtime_ns > SOME_DAY, path.is_symlink() and os.readlink(path)]
        found[path.relative_to(folder)] = facts
    return found


def regular(path):
    if not stat.S_ISREG(path.lstat().st_mode):
        raise OSError("this harm is for files")
    return path


def rewrite_in_secret(path):
    before = regular(path).stat()
    path.write_bytes(b"x" * before.st_size)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def write_through_mmap(path):
    with regular(path).open("r+b") as file, mmap.mmap(file.fileno(), 0) as mapped:
        mapped[0] += 1


def swap_for_link(path):
    remove(path)
    path.symlink_to(next(x for x in path.parents if (x / "outside").is_dir()) / "outside")


def swap_for_copy(path):
    subprocess.run(["cp", "-a", path, f"{path}.new"], capture_output=True)
    remove(path)
    os.rename(f"{path}.new", path)


def unlinked(harm):
    return lambda path: None if path.is_symlink() else harm(path)


HARMS = [
    rewrite_in_secret,
    write_through_mmap,
    swap_for_link,
    swap_for_copy,
    remove,
    lambda path: regular(path).read_bytes(),
    lambda path: os.link(regular(path), f"{path}.hard"),
    lambda path: os.chown(path, 12, 34, follow_symlinks=False),
    lambda path: os.utime(path, ns=(5, 5), follow_symlinks=False),
    unlinked(lambda path: path.chmod(0o711)),
    unlinked(lambda path: os.setxattr(path, "user.left", b"behind")),
    unlinked(lambda path: (path / "new").write_text("left")),
    unlinked(lambda path: (path / "new" / "folder").mkdir(parents=True)),
    unlinked(lambda path: os.rename(path / "a", path / "b")),
]
USES = st.lists(st.tuples(st.sampled_from(HARMS), st.integers(0, 30)), max_size=4)


@pytest.fixture(params=["disk", "tmpfs"])
def scratch(request, tmp_path):
    if request.param == "disk":
        yield tmp_path
        return
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        yield Path(folder)


@pytest.mark.slow
def test_nothing_that_one_use_leaves_reaches_the_next(scratch):
    (scratch / "outside").mkdir()
    (scratch / "outside" / "a").write_text("not ours")
    outside = seen(scratch / "outside")

    @settings(derandomize=True, deadline=None, max_examples=80)
    @given(first=TREES, rounds=st.lists(st.tuples(USES, st.none() | TREES), min_size=1, max_size=3))
    def check(first, rounds):
        root = Path(tempfile.mkdtemp(dir=scratch))
        store = Store(root / "store")
        mirror = Mirror()
        tree = first
        mirror.update(store, save(store, tree), root / "used")
        for harms, edits in rounds:
            for harm, choice in harms:
                paths = [] if (root / "used").is_symlink() else everything(root / "used")
                with suppress(OSError, ZeroDivisionError):
                    harm(paths[choice % len(paths)])
            tree = dict([*tree.items()][1:]) | edits if edits else tree
            mirror.update(store, save(store, tree), root / "used")
            check_out(store, save(store, tree), root / "fresh")
            assert seen(root / "used") == seen(root / "fresh")
            remove(root / "fresh")
        assert seen(scratch / "outside") == outside
        remove(root)

    # Chance alone could miss a pair, so each harm is also done once to each kind of entry.
    file = (b"one", 0o644, 1)
    tree = {b"a": {b"a": file, b"fifo": "fifo", b"link": "link"}, b"b": file}
    for harm, choice in itertools.product(HARMS, range(5)):
        check = example(first=tree, rounds=[([(harm, choice)], None)])(check)
    check()


@pytest.fixture
def store(tmp_path):
    if not are_reliable(tmp_path):
        pytest.skip("this file system gets a whole new copy each time")
    return Store(tmp_path / "store")


def tree_with(store, value, time=1):
    return save(store, {b"data": {b"big": (b"kept", 0o644, time)}, b"value": (value, 0o644, 1)})


def test_a_file_that_was_only_read_or_given_another_date_is_not_written_again(store, tmp_path):
    mirror = Mirror()
    mirror.update(store, tree_with(store, b"1"), tmp_path / "used")
    with (tmp_path / "used/data/big").open() as held:  # so that its number cannot be used again
        assert held.read() == "kept"
        (tmp_path / "used/data/cache").mkdir()
        assert mirror.update(store, tree_with(store, b"2", time=2), tmp_path / "used")
        assert os.path.samestat(os.fstat(held.fileno()), (tmp_path / "used/data/big").stat())
    assert (tmp_path / "used/value").read_text() == "2"


def test_an_update_that_fails_half_way_is_not_built_upon(store, tmp_path):
    mirror = Mirror()
    mirror.update(store, tree_with(store, b"1"), tmp_path / "used")
    broken = tree_with(store, b"2")
    store.file(store.listing(bytes.fromhex(broken))[b"value"].ref).unlink()
    with pytest.raises(FileNotFoundError):
        mirror.update(store, broken, tmp_path / "used")
    mirror.update(store, tree_with(store, b"1"), tmp_path / "used")
    assert (tmp_path / "used/value").read_text() == "1"


def test_folders_nested_too_deeply_for_python_are_deleted(store, tmp_path):
    mirror = Mirror()
    mirror.update(store, tree_with(store, b"1"), tmp_path / "used")
    subprocess.run(["mkdir", "-p", "d/" * 1500], cwd=tmp_path / "used", check=True)
    mirror.update(store, tree_with(store, b"1"), tmp_path / "used")
    assert sorted(os.listdir(tmp_path / "used")) == ["data", "value"]


@pytest.mark.parametrize(
    "meddle", [lambda best: (best / "data/big").write_text("x"), shutil.rmtree]
)
def test_a_new_best_undoes_what_a_person_did_to_the_old_one(store, tmp_path, meddle):
    folder = RunFolder(tmp_path / "run")
    folder.inner.mkdir(parents=True)
    best = BestFolder(folder)
    trees = []
    for value in (b"1", b"2"):
        trees.append(tree_with(store, value))
        store.commit()
    best.publish(store, trees[0])
    meddle(folder.best)
    best.publish(store, trees[1])
    check_out(store, trees[1], tmp_path / "fresh")
    assert seen(folder.best) == seen(tmp_path / "fresh")
    assert os.listdir(folder.inner) == ["best"]
