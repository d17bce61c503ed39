"""A resolved task: writing it out, loading it again, and changing it for a resume."""

import json
from contextlib import suppress

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from ruamel.yaml import YAML

from orchestrator.errors import InputError
from orchestrator.task.load.loader import amend, differences, to_yaml
from orchestrator.task.sections.types import unwritable
from tests.task.samples import FULL, SMALLEST

PRICED = """\
goal: g
model: {name: a, effort: high, context_window: 8k, price: {input: 1, output: 2}}
budget: {time: 6h}
"""

# Each example overwrites the one task file, so the fixtures can be shared.
seeded = settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=150,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)

pieces = st.sampled_from(
    [
        *"\n\t\r :#-?'\"\\{}[],&*!|>%@`~a1\xa0\u2028\u200b\ufeff\u201c\u201d\U0001f680",
        *["null", "no", "1e3", "0.5", "<<", "---", "```", ": ", " #", "\n  ", "\n\n", "\n- "],
    ]
)
texts = st.lists(pieces | st.characters().filter(lambda c: not unwritable(c)), max_size=8).map(
    "".join
)
words = texts.filter(str.strip)
free_form = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e300, 1e300) | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=6,
)
durations = st.integers(1, 10**9).map("{}ms".format)
counts = st.integers(1, 10**15)
money = st.floats(1e-9, 1e9)


def some_of(**keys):
    return st.fixed_dictionaries({}, optional={k: st.none() | v for k, v in keys.items()})


overlays = st.fixed_dictionaries(
    {
        "goal": words,
        "rules": st.lists(words, max_size=2),
        "strategy": st.sampled_from(["memento", "blank"]),
        "carry": st.sampled_from([None, [], ["note"]]),
        "model": some_of(extra=st.dictionaries(texts, free_form, max_size=3)),
        "budget": some_of(cost=money, tokens=counts),
        "reset": some_of(every=durations, context=counts, cost=money),
        "sandbox": some_of(
            env=st.dictionaries(st.sampled_from(["A", "no", "null"]), texts),
            gpus=st.sampled_from(["all", 2, [1], []]),
            memory=st.integers(1, 10**9).map("{}k".format),
        ),
        "done": st.none() | words,
    }
)


@seeded
@given(overlays)
def test_a_task_loads_again_from_its_yaml_and_its_json(load, overlay):
    task = load(SMALLEST, overlay=overlay)
    assert task.goal == overlay["goal"].strip()
    assert load(to_yaml(task), default_sandbox="host") == task
    assert load(json.dumps(task.dump())) == task
    assert amend(task, []) == task


@pytest.mark.slow
@seeded
@given(st.lists(st.tuples(st.integers(0, len(FULL)), st.integers(0, 9), pieces), max_size=3))
def test_a_damaged_file_gives_a_task_that_can_be_stored_or_a_message(load, edits):
    text, task = FULL, None
    for at, length, piece in edits:
        text = text[:at] + piece + text[at + length :]
    with suppress(InputError):
        task = load(text)
    assert task is None or load(to_yaml(task)) == task


def test_the_yaml_is_readable_and_means_the_same_to_other_readers(load):
    task = load(FULL, "sandbox.env={A: no, B: 07:00, C: 1.10}")
    text = to_yaml(task)
    assert "goal: |-\n  Make the café's kernel fast.\n\n  Steps:\n" in text
    assert "reset:\n  enabled: true\n  every: 1h30m\n" in text
    assert not any(noise in text for noise in ("null", "[]", "{}"))
    other = YAML(typ="safe", pure=True).load("%YAML 1.1\n---\n" + text)
    assert (other["goal"], other["sandbox"]["env"]) == (task.goal, task.sandbox.env)


def test_the_yaml_keeps_the_nulls_and_empties_that_override_something(load, folder):
    (folder / "mine.yaml").write_text("rules: [a]\ndone: ./ok\nsandbox: {env: {A: 1}, build: .}")
    task = load(
        SMALLEST + "strategy: mine.yaml\nrules: []\ncarry: []\ndone: null\n"
        "sandbox: {env: {A: null}, image: x}\nreset: {every: null, context: null}"
    )
    assert (task.rules, task.done, task.sandbox.env, task.reset.every) == ((), None, {}, None)
    assert load(to_yaml(task)) == task


def test_a_stored_task_is_amended_and_written_after_its_files_are_gone(load, folder):
    (folder / "repo").mkdir()
    (folder / "mine.yaml").write_text("carry: []")
    task = load(SMALLEST + "workspace: repo\nstrategy: mine.yaml")
    (folder / "repo").rmdir()
    (folder / "mine.yaml").unlink()
    longer = amend(task, ["budget.time=12h"])
    assert differences(task, longer) == {"budget.time": ("6h", "12h")}
    assert "carry: []" in to_yaml(longer)


def test_amending_refills_no_trigger(load):
    reset = amend(load(SMALLEST), ["reset=null", "budget.steps=100"]).reset
    assert (reset.every, reset.context, reset.steps) == (None, None, None)


@pytest.mark.parametrize("flag", ["model=b", "model.name=b", "model={name: b}"])
def test_another_model_does_not_inherit_a_price_or_window(load, flag):
    model = amend(load(PRICED), [flag]).model
    assert (model.name, model.effort) == ("b", "high")
    assert (model.price, model.context_window) == (None, None)


def test_a_price_or_window_set_with_the_new_model_is_kept(load):
    flags = ["model.context_window=4k", "model=b", "model.price={input: 3, output: 4}"]
    model = amend(load(PRICED), flags).model
    assert (model.context_window, model.price.input) == (4000, 3)


def test_naming_the_same_model_keeps_its_price(load):
    assert amend(load(PRICED), ["model=a"]) == load(PRICED)


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("budget.time=12", "--set budget.time: 12 needs a unit"),
        ("budget.time=null", "a run needs a limit"),
        ("strategy=blank", "--set strategy: a stored task keeps its strategy"),
    ],
)
def test_a_bad_amendment_is_refused(load, flag, message):
    with pytest.raises(InputError, match=message):
        amend(load(SMALLEST), [flag])


def test_differences_go_down_to_single_keys(load):
    old = load(SMALLEST + "rules: [a]\nsandbox: {env: {A: 1}}")
    new = load(SMALLEST + "rules: [b]\nsetup: make")
    assert differences(old, new) == {
        "rules": (["a"], ["b"]),
        "sandbox.env.A": ("1", None),
        "setup.command": (None, "make"),
        "setup.network": (None, True),
        "setup.secrets": (None, []),
        "setup.timeout": (None, "1h"),
    }
