"""Graft and guard, against a model in which a snapshot is a flat map of paths."""

import re
import stat

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrator.snapshots.store import Entry, Store
from orchestrator.snapshots.trees import graft, guard

# Few names, so that two trees often clash, with a folder in one where the other has a file.
NAMES = st.sampled_from(["a", "b", "a.py"])
CONTENTS = st.recursive(
    st.sampled_from([b"1", b"2"]), lambda inner: st.dictionaries(NAMES, inner, min_size=1)
)
TREES = st.dictionaries(NAMES, CONTENTS)
PARTS = st.lists(NAMES | st.sampled_from(["*", "*.py", "**"]), min_size=1, max_size=3)
PATTERNS = st.lists(PARTS.map("/".join), max_size=3)

repeatable = settings(derandomize=True, deadline=None, max_examples=200)


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return Store(tmp_path_factory.mktemp("store"))


def save(store, tree):
    def entry(node):
        if isinstance(node, bytes):  # a symlink, which needs no object of its own
            return Entry(stat.S_IFLNK, node)
        listing = {name.encode(): entry(child) for name, child in node.items()}
        return Entry(stat.S_IFDIR, store.add_listing(listing))

    store.begin()
    top = entry(tree)
    store.commit()
    return top.ref.hex()


def files(store, tree, prefix=""):
    """Every path ends in a slash, so that it is a prefix of just the paths below it."""
    found = {}
    for name, entry in store.listing(bytes.fromhex(tree)).items():
        path = f"{prefix}{name.decode()}/"
        found |= files(store, entry.ref.hex(), path) if entry.is_folder else {path: entry.ref}
    return found


def matching(found, patterns):
    def expression(pattern):
        parts = (
            "([^/]+/)*" if part == "**" else re.escape(part).replace(r"\*", "[^/]*") + "/"
            for part in pattern.split("/")
        )
        return "".join(parts) + "[^/]+/" * pattern.endswith("**")

    return {p: x for p, x in found.items() if any(re.match(expression(y), p) for y in patterns)}


def grafted(onto, source, patterns):
    taken = matching(source, patterns)
    in_the_way = {path for path in onto if any(other.startswith(path) for other in taken)}
    kept = onto.keys() - matching(onto, patterns).keys() - in_the_way
    return {path: onto[path] for path in kept} | taken


@repeatable
@given(onto=TREES, source=TREES, patterns=PATTERNS)
def test_a_graft_takes_what_matches_and_keeps_the_rest(store, onto, source, patterns):
    onto = save(store, onto)
    source = save(store, source)
    mixed = graft(store, onto, source, patterns)
    assert files(store, mixed) == grafted(files(store, onto), files(store, source), patterns)
    assert graft(store, mixed, source, patterns) == mixed


@pytest.mark.slow
@repeatable
@given(start=TREES, work=TREES, editable=PATTERNS, protect=PATTERNS)
def test_a_guard_lets_through_only_what_the_agent_may_change(store, start, work, editable, protect):
    start = save(store, start)
    work = save(store, work)
    before = files(store, start)
    after = files(store, work)
    graded = files(store, guard(store, start, work, editable, protect))

    assert matching(graded, protect) == matching(before, protect)
    changed = dict(graded.items() - before.items())
    assert matching(changed, editable or ["**"]) == changed
    allowed = grafted(before, after, editable or ["**"])
    assert graded == grafted(allowed, before, protect)
    assert guard(store, start, start, editable, protect) == start
