"""The user's source is copied, never changed, and what is private stays out."""

import shutil
import subprocess
import uuid

import pytest

from orchestrator.journal import events as e
from orchestrator.sandbox import backend
from orchestrator.sandbox.base import RunIdentity, SandboxConfig
from orchestrator.startup.workspace.copy import copy_workspace
from orchestrator.startup.workspace.warnings import lfs_warnings, symlink_warnings
from orchestrator.task.sections.sandbox.spec import SandboxSpec, Workspace


def git(folder, *words):
    identity = ["-c", "user.name=t", "-c", "user.email=t@t.invalid"]
    command = ["git", *identity, "-c", "protocol.file.allow=always", "-C", folder, *words]
    return subprocess.check_output(command, text=True).strip()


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


def test_a_repository_with_no_commit_inside_a_plain_folder_is_in_the_first_commit(tmp_path):
    (tmp_path / "plain/lib").mkdir(parents=True)
    for name in ("a.py", "lib/b.py"):
        (tmp_path / "plain" / name).write_text(name)
    git(tmp_path / "plain/lib", "init", "-q")
    target, copied = copy(tmp_path / "plain")
    git(target, "clean", "-ffdx")
    assert git(target, "ls-tree", "-r", "--name-only", "HEAD") == "a.py\nlib/b.py"
    assert (target / "lib/b.py").exists()
    assert copied.warnings == []


@pytest.mark.parametrize("start", [(), ("init", "-q"), ("checkout", "-q", "--orphan", "new")])
def test_the_first_commit_has_the_files_that_only_the_user_ignores(source, monkeypatch, start):
    (source.parent / "home/git").mkdir(parents=True)
    (source.parent / "home/git/ignore").write_text("*.log\n")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(source.parent / "home"))
    if "--orphan" not in start:
        shutil.rmtree(source / ".git")
    if start:
        git(source, *start)
    target, copied = copy(source)
    assert "sub/x.log" in git(target, "ls-tree", "-r", "--name-only", "HEAD")
    assert copied.commit is None


def test_a_file_that_git_refuses_costs_only_itself_and_a_warning(tmp_path):
    (tmp_path / "plain").mkdir()
    for name in ("a.py", "GIT~1"):
        (tmp_path / "plain" / name).touch()
    target, copied = copy(tmp_path / "plain")
    assert git(target, "ls-tree", "-r", "--name-only", "HEAD") == "a.py"
    assert "first commit lacks some files" in copied.warnings[0]
    assert "GIT~1" in copied.warnings[0]


def add_submodule(parent, name, inner=None):
    origin = parent.parent / f"origin of {name}"
    origin.mkdir()
    (origin / "file").write_text(name)
    git(origin, "init", "-q")
    git(origin, "add", ".")
    git(origin, "commit", "-qm", f"{name} began")
    if inner:
        add_submodule(origin, inner)
    git(parent, "submodule", "add", "-q", str(origin), name)
    git(parent, "submodule", "update", "-q", "--init", "--recursive")
    git(parent, "commit", "-qm", f"Add {name}")


@pytest.mark.parametrize("form", ["checkout", "worktree", "shared clone"])
def test_submodules_keep_their_history_when_the_source_is_gone(source, tmp_path, form):
    add_submodule(source, "lib", inner="deep")
    given = source if form == "checkout" else tmp_path / "tree"
    if form == "worktree":
        git(source, "worktree", "add", "-q", given)
    elif form == "shared clone":
        git(source, "clone", "-q", "--shared", ".", given)
    git(given, "submodule", "update", "-q", "--init", "--recursive")
    (given / "a.py").write_text("stashed")
    git(given, "stash", "-q")
    (given / "a.py").write_text("staged")
    git(given, "add", "a.py")
    before = git(given, "status", "--short", "--branch")
    target, copied = copy(given)
    shutil.rmtree(source)
    assert git(target, "status", "--short", "--branch") == before
    assert git(target / "lib", "log", "--format=%s") == "Add deep\nlib began"
    assert git(target / "lib/deep", "log", "--format=%s") == "deep began"
    assert "+stashed" in git(target, "stash", "show", "-p")
    assert git(target, "submodule", "--quiet", "foreach", "--recursive", "pwd").endswith("lib/deep")
    git(target, "fsck")
    assert copied.warnings == []


def test_a_grader_in_a_submodule_costs_only_that_history(source):
    add_submodule(source, "lib", inner="answers")
    git(source, "worktree", "add", "-q", "other-branch")
    target, copied = copy(source, graders=[source / "lib/answers"])
    assert [path.parent for path in target.rglob(".git")] == [target]
    assert not (target / ".git/modules").exists()
    assert "so lib starts without history" in copied.warnings[0]
    assert git(target, "log", "--format=%s") == "Add lib\ntheirs"


def test_a_symlink_that_leaves_the_workspace_is_named_with_the_remedy(source):
    for name, to in [("data", "../datasets"), ("sub/up", "../a.py"), ("again", "data")]:
        (source / name).symlink_to(to)
    (source / "absolute").symlink_to(source / "a.py")
    target, copied = copy(source)
    (warning,) = copied.warnings
    assert f"workspace: absolute -> {source}/a.py, data -> ../datasets. " in warning
    assert "sandbox.mounts" in warning

    mounted = SandboxSpec(mounts=[f"{source}:/datasets", f"{source}:{source}"])
    assert symlink_warnings(target, copied.links, mounted) == []
    (on_host,) = symlink_warnings(target, copied.links, SandboxSpec(kind="host"))
    assert "can change your own files" in on_host


@pytest.mark.slow
async def test_lfs_filters_are_reported_until_the_sandbox_can_run_them(tmp_path, debian_image):
    owner = RunIdentity(uuid.uuid4().hex[:8], tmp_path, tmp_path / "sandboxes")
    plan = SandboxConfig("lane", debian_image, tmp_path / "work", network=False)
    shell = backend(SandboxSpec(), owner).sandbox(plan)
    try:
        await shell.run("rm -f /usr/bin/git-lfs; git config --system --remove-section filter.lfs")
        await shell.run("mkdir models; echo '# *.bin filter=lfs' > models/.gitattributes")
        assert await lfs_warnings(shell) == []
        await shell.run("echo '*.bin filter=lfs -text' >> models/.gitattributes")
        (warning,) = await lfs_warnings(shell)
        assert warning.startswith("models/.gitattributes puts files in Git LFS")
        assert "apt-get install -y git-lfs" in warning
        await shell.run("ln -s /bin/true /usr/local/bin/git-lfs")
        assert "Add `git lfs install`" in (await lfs_warnings(shell))[0]
        await shell.run("git config --global filter.lfs.clean 'git-lfs clean -- %f'")
        assert await lfs_warnings(shell) == []
    finally:
        await shell.chown_to_host()
        shell.close()
        shell.runtime.remove()


@pytest.mark.slow
def test_a_run_warns_of_lfs_and_of_only_the_links_that_no_mount_serves(lab, source, in_docker):
    (source / ".gitattributes").write_text("*.bin filter=lfs -text\n")
    (source / "served").symlink_to("/data/a.py")
    (source / "broken").symlink_to("/datasets")
    lab.run(
        workspace=str(source),
        sandbox=in_docker | {"mounts": [f"{source}:/data"]},
        setup={"command": "rm -f /usr/bin/git-lfs", "network": False},
    )
    of_links, of_lfs = (event.text for event in lab.events(e.Warned))
    assert of_links.startswith("A symlink leaves the workspace: broken -> /datasets. ")
    assert "the sandbox has no git-lfs" in of_lfs
