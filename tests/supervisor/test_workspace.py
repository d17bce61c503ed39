"""The user's source is copied, never changed, and what is private stays out."""

import subprocess

import pytest

from orchestrator.supervisor.starting.workspace import copy_workspace
from orchestrator.task.sandbox_keys import Workspace


def git(folder, *words):
    identity = ["-c", "user.name=t", "-c", "user.email=t@t.invalid"]
    return subprocess.check_output(["git", *identity, "-C", folder, *words], text=True).strip()


@pytest.fixture
def source(tmp_path):
    folder = tmp_path / "my répo"
    for name in ["a.py", "grader/key", "sub/x.log", ".env.example"]:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(name)
    git(folder, "init", "-q")
    git(folder, "add", "a.py")
    git(folder, "commit", "-qm", "theirs")
    return folder


def copy(source, exclude=(), graders=(), into=None):
    target = (into or source.parent / "runs") / "run" / "workspace"
    target.parent.mkdir(parents=True)
    return target, copy_workspace(Workspace(source=str(source), exclude=exclude), target, graders)


def test_keys_virtualenvs_runs_and_graders_are_left_out_with_a_notice(source):
    (source / "sub/.env.local").write_text("KEY=1")
    (source / "env").mkdir()
    (source / "env/pyvenv.cfg").touch()
    target, copied = copy(source, ["*.log"], [source / "grader"], into=source / "runs")
    assert sorted(copied.left_out) == ["env", "grader", "runs", "sub/.env.local"]
    assert sorted(path.name for path in target.iterdir()) == [".env.example", ".git", "a.py", "sub"]
    assert list((target / "sub").iterdir()) == []
    assert copied.commit == git(source, "rev-parse", "HEAD") == git(target, "rev-parse", "HEAD")


def test_history_that_holds_the_hidden_grader_is_dropped(source):
    git(source, "add", "grader")
    git(source, "commit", "-qm", "grader")
    target, copied = copy(source, graders=[source / "grader"])
    assert "grader" not in git(target, "log", "--all", "--stat")
    assert "without history" in copied.warnings[0]


def test_a_worktree_gets_a_repository_of_its_own(source):
    git(source, "worktree", "add", "-q", "../tree")
    target, _ = copy(source.parent / "tree")
    git(target, "commit", "-q", "--allow-empty", "-m", "the agent's")
    assert git(target, "log", "--format=%s") == "the agent's\ntheirs"
    assert git(target, "status", "--short") == ""
    assert git(source, "log", "--all", "--format=%s") == "theirs"


def test_a_git_url_is_cloned_and_passwords_in_remotes_are_dropped(source, tmp_path):
    git(source, "remote", "add", "origin", "https://me:hunter2@example.invalid/r.git")
    target, _ = copy(source)
    assert "hunter2" not in (target / ".git/config").read_text()
    target, _ = copy(source.as_uri(), into=tmp_path / "other")
    assert sorted(path.name for path in target.iterdir()) == [".git", "a.py"]
