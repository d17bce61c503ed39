import os

import pytest

from orchestrator.snapshots.capture import SnapshotCapture
from orchestrator.snapshots.store import Store
from orchestrator.snapshots.thinning import thin, without_missing
from orchestrator.support.files import size_of_files

MB = 1 << 20


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "store")


@pytest.fixture
def trees(store, tmp_path):
    """Four snapshots, each with files of its own, of 3 MB, 2 MB and a few bytes."""
    work = tmp_path / "work"
    work.mkdir()
    capture = SnapshotCapture(store, work, "lane")
    assert store.size == 0
    taken = []
    for _ in range(4):
        for name, size in [("large", 3 * MB), ("medium", 2 * MB), ("source", 9)]:
            (work / name).write_bytes(os.urandom(size))
        taken.append(capture.take())
    return taken


@pytest.mark.parametrize(
    ("megabytes", "lost"),
    [
        (21, [[], []]),
        (18, [["large"], []]),
        (13, [["large", "medium"], ["large"]]),
        (5, [["large", "medium"]] * 2),  # the whole ones take 10, so the source would not help
        (0, [["large", "medium", "source"]] * 2),
    ],
)
def test_the_oldest_snapshots_lose_their_largest_files_first(store, trees, megabytes, lost):
    deleted = thin(store, [trees[0], trees[3]], trees, megabytes * MB)
    assert store.size == size_of_files(store.root / "objects")
    assert [without_missing(store, tree)[1] for tree in trees] == [[], *lost, []]
    assert deleted == sum(map(len, lost))


def test_a_file_that_was_thinned_away_is_stored_again_when_it_is_next_seen(store, tmp_path):
    (tmp_path / "work").mkdir()
    (tmp_path / "work/large").write_bytes(os.urandom(2 * MB))
    capture = SnapshotCapture(store, tmp_path / "work", "lane")
    tree = capture.take()
    assert thin(store, [], [tree], 0) == 1
    assert capture.take() == tree
    assert without_missing(store, tree) == (tree, [])


def test_a_file_with_the_bytes_of_a_listing_does_not_take_that_listing_with_it(store, tmp_path):
    (tmp_path / "work/empty").mkdir(parents=True)
    (tmp_path / "work/twin").write_bytes(b"\x80")
    tree = SnapshotCapture(store, tmp_path / "work", "lane").take()
    thin(store, [], [tree], 0)
    assert without_missing(store, tree) == (tree, [])
