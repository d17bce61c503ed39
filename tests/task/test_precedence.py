import subprocess
import sys

import pytest

from orchestrator.task.load.loader import load_task, presets
from tests.task.samples import NO_GOAL, SMALLEST

BUDGETED = "goal: g\nmodel: m\nbudget: {time: 6h, tokens: 1001, cost: 0.5, steps: 10}\n"


def triggers(task):
    return task.reset.model_dump(exclude_defaults=True)


def test_each_layer_beats_those_before_it(load, folder):
    (folder / "mine.yaml").write_text("reset: {context: 1, tokens: 1, steps: 1, attempts: 1}")
    task = load(
        SMALLEST + "strategy: mine.yaml\nreset: {tokens: 2, steps: 2, attempts: 2}",
        "reset.steps=3",
        "reset.attempts=3",
        overlay={"reset": {"attempts": 4}},
    )
    assert triggers(task) == {"context": 1, "tokens": 2, "steps": 3, "attempts": 4}


def test_maps_merge_lists_replace_and_null_unsets(load):
    task = load(
        SMALLEST + "rules: [a, b]\nsandbox: {env: {A: 1, B: 2}, command_timeout: 1m}",
        "rules=[c]",
        "sandbox.env={B: null, C: 3}",
        "sandbox.command_timeout=null",
    )
    assert task.rules == ("c",)
    assert task.sandbox.env == {"A": "1", "C": "3"}
    assert task.sandbox.command_timeout == 600


def test_unsetting_a_key_of_an_absent_section_changes_nothing(load):
    assert load(SMALLEST, "score.target=null") == load(SMALLEST)


def test_null_in_free_form_json_is_a_value_unless_it_unsets_one(load):
    score = "score: {command: c, direction: max, require: {error: null, valid: true}}"
    assert load(SMALLEST + score, "score.require.valid=null").score.require == {"error": None}


def test_shorthands_merge_with_their_long_forms(load, folder):
    task = load(
        SMALLEST + "workspace: .\nsetup: make\ndone: ./ok\nsandbox: {network: yes}",
        "model.effort=high",
        "workspace.exclude=*.log",
        "setup.timeout=1m",
        "done.in=live",
        "sandbox=host",
    )
    assert (task.model.name, task.model.effort) == ("m", "high")
    assert (task.workspace.source, task.workspace.exclude) == (str(folder), ("*.log",))
    assert (task.setup.command, task.setup.timeout) == ("make", 60)
    assert (task.done.command, task.done.where) == ("./ok", "live")
    assert (task.sandbox.kind, task.sandbox.network) == ("host", True)


def test_the_machines_sandbox_is_only_a_default(load):
    chosen = SMALLEST + "sandbox: docker"
    assert load(SMALLEST, default_sandbox="host").sandbox.kind == "host"
    assert load(chosen, default_sandbox="host").sandbox.kind == "docker"
    assert load(chosen, "sandbox.kind=null", default_sandbox="host").sandbox.kind == "host"


@pytest.mark.parametrize(
    ("folder_name", "name"),
    [
        ("my täsk (2)", "my täsk (2)"),
        (".hidden", "hidden"),
        ("a\\b\nc", "a-b-c"),
        ("---", "task"),
        ("x" + "é" * 100, "x" + "é" * 59),
    ],
)
def test_a_task_is_named_after_its_folder(tmp_path, monkeypatch, folder_name, name):
    file = tmp_path / folder_name / "other.yaml"
    file.parent.mkdir()
    file.write_text(SMALLEST)
    monkeypatch.chdir(file.parent)
    assert load_task(file.relative_to(file.parent)).name == name


def test_a_later_image_or_build_displaces_the_other(load, folder):
    built = load(SMALLEST + "sandbox: {image: x}", f"sandbox.build={folder}").sandbox
    pulled = load(SMALLEST + "sandbox: {build: gone}", "sandbox.image=x").sandbox
    assert (built.image, built.build) == (None, folder)
    assert (pulled.image, pulled.build) == ("x", None)


def test_a_goal_file_is_inlined_and_takes_turns_with_goal(load, folder):
    (folder / "goal.md").write_bytes("# Café\r\n```\r\nx\r\n```\r\n".encode("utf-16"))
    text = "# Café\n```\nx\n```"
    assert load(NO_GOAL + "goal_file: goal.md").goal == text
    assert load(SMALLEST, overlay={"goal_file": "goal.md"}).goal == text
    assert load(NO_GOAL + "goal_file: gone.md", "goal=Typed").goal == "Typed"


def test_paths_are_relative_to_where_they_are_written(load, folder, tmp_path, monkeypatch):
    for path in ["kernel/data", "kernel/presets", "here/repo", "home/grader"]:
        (tmp_path / path).mkdir(parents=True)
    (folder / "presets/note.md").touch()
    (folder / "presets/mine.yaml").write_text("prompts: {note: note.md}")
    monkeypatch.chdir(tmp_path / "here")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    task = load(
        SMALLEST + "strategy: presets/mine.yaml\nsandbox: {mounts: ./data:/data}\n"
        "done: {command: c, hidden: ~/grader}",
        "workspace=repo",
    )
    assert task.sandbox.mounts == (f"{folder}/data:/data:ro",)
    assert task.prompts.note == folder / "presets/note.md"
    assert task.workspace.source == str(tmp_path / "here/repo")
    assert task.done.hidden == tmp_path / "home/grader"


@pytest.mark.parametrize("url", ["https://example.com/a.git", "git@example.com:a/b.git"])
def test_a_git_url_is_not_taken_for_a_path(load, url):
    assert load(SMALLEST + f"workspace: {url}").workspace.source == url


@pytest.mark.parametrize("text", ["Fix: bug #12", "[WIP] {{ x }}", '"a" or "b"', "07:00", "a=b"])
def test_a_flag_gives_text_as_typed(load, text):
    task = load(SMALLEST, f"goal={text}", f"setup={text}", f"sandbox.env.X={text}")
    assert task.goal == task.setup.command == task.sandbox.env["X"] == text


def test_a_flag_types_free_form_values_unless_they_are_quoted(load):
    flags = ["a.b=.5", "c='1'", "d=[1, no, x]", "e=007"]
    task = load(SMALLEST, *(f"model.extra.{flag}" for flag in flags))
    assert task.model.extra == {"a": {"b": 0.5}, "c": "1", "d": [1, False, "x"], "e": "007"}


def test_the_last_layer_to_name_a_strategy_chooses_it(load):
    blank = SMALLEST + "strategy: Blank"
    assert (load(blank).strategy, load(blank).carry) == ("blank", ())
    assert load(blank, "strategy=memento").carry == ("note",)
    assert load(blank, "strategy=null").strategy == "memento"
    assert load(SMALLEST, "strategy=memento", overlay={"strategy": "blank"}).carry == ()


def test_a_strategy_builds_on_the_one_it_names(load, folder):
    (folder / "base.yaml").write_text("strategy: blank\nreset: {every: 2h, steps: 5}")
    (folder / "mine.yaml").write_text("strategy: base.yaml\nreset: {every: 1h}")
    task = load(SMALLEST + "strategy: mine.yaml")
    assert (task.strategy, task.carry) == (str(folder / "mine.yaml"), ())
    assert triggers(task) == {"every": "1h", "steps": 5}


@pytest.mark.parametrize(("name", "description"), presets().items())
def test_every_preset_loads_and_describes_itself(load, name, description):
    scored = ("score.command=./bench", "score.direction=min")
    assert load(SMALLEST, f"strategy={name}", *scored).strategy == name
    assert description[0].isupper()
    assert description.endswith(".")


def test_with_no_trigger_a_run_resets_at_a_quarter_of_each_limit(load):
    expected = {"every": "1h30m", "tokens": 251, "cost": 0.13, "steps": 3, "context": 200_000}
    assert triggers(load(BUDGETED)) == expected
    assert triggers(load(SMALLEST, "reset.grace=1m")).keys() == {"every", "context", "grace"}


def test_one_written_trigger_turns_the_default_ones_off(load):
    assert triggers(load(BUDGETED + "reset: {attempts: 2}")) == {"attempts": 2}


def test_a_trigger_set_to_null_gets_no_default(load):
    task = load(BUDGETED + "reset: {context: null, every: 1h}", "reset.every=null")
    assert triggers(task).keys() == {"tokens", "cost", "steps"}


@pytest.mark.parametrize(
    ("module", "heavy"), [("support.units", "pydantic"), ("task.load.loader", "ruamel")]
)
def test_heavy_libraries_are_imported_only_when_needed(module, heavy):
    code = f"import sys, orchestrator.{module}; sys.exit({heavy!r} in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
