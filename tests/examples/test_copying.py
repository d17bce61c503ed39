"""`init --example` and `init --list-examples`."""

import pytest

from orchestrator.task.examples import examples
from orchestrator.task.load.loader import load_task
from tests.examples.test_graders import EXAMPLES

NAMES = sorted(file.parent.name for file in EXAMPLES.rglob("task.yaml"))


def test_every_example_is_listed_with_a_sentence_about_it(lab):
    rows = lab.cli("init", "--list-examples").split("\n\n")[0].splitlines()
    assert sorted(row.split()[0] for row in rows) == NAMES
    assert all(row.endswith(".") for row in rows)
    assert not lab.file.exists()


@pytest.mark.parametrize("name", NAMES)
def test_a_copy_needs_nothing_outside_its_folder(tmp_path, name):
    file = examples()[name].copy_to(tmp_path / "new" / "mine")
    assert load_task(file).score.hidden == file.parent / "grader"
    assert (file.parent / "grader" / "grade.py").is_file()
    assert any((file.parent / "workspace").iterdir())
    assert "../" not in file.read_text()


def test_the_command_that_init_suggests_rehearses_the_copy(lab):
    said = lab.cli("init", "mine", "--example", "heilbronn")
    lab.cli(*said.splitlines()[-1].split()[1:], "--set", "sandbox.kind=host", "--name", "run")
    assert lab.status()["best"] > lab.status()["baseline"]


def test_nothing_is_copied_over_a_users_files_or_for_a_wrong_name(lab):
    (lab.root / "mine" / "grader").mkdir(parents=True)
    assert "grader already exists" in lab.cli("init", "mine", "--example", "circles", code=2)
    assert "heilbronn" in lab.cli("init", "mine", "--example", "../prompts", code=2)
    assert [path.name for path in (lab.root / "mine").rglob("*")] == ["grader"]
    (lab.root / "file").touch()
    assert "cannot be copied" in lab.cli("init", "file", "--example", "circles", code=2)
