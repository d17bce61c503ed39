"""No git credential reaches the agent, wherever git keeps it. All of them here are made up."""

import io
import os
import subprocess
import tarfile

import pytest

from orchestrator.sandbox.docker import images
from orchestrator.startup.workspace.files import copy_grader
from orchestrator.task.sections.sandbox.spec import SandboxSpec
from tests.harness import SCORE
from tests.supervisor.test_workspace import add_submodule, copy, git

SECRET = "made-up-secret-0123456789"
URL = f"https://me:{SECRET}@example.invalid/r.git"
SETTINGS = {
    "http.extraheader": f"AUTHORIZATION: basic {SECRET}",
    "http.https://example.invalid/.extraheader": f"AUTHORIZATION: basic {SECRET}",
    "http.proxy": URL,
    "credential.helper": f"!echo password={SECRET}",
    f"url.{URL}.insteadOf": "https://example.invalid/",
    f"remote.{URL}.promisor": "false",
    "remote.origin.url": URL,
    "remote.origin.pushurl": URL,
    "remote.token.url": f"https://{SECRET}@example.invalid/r.git",
    "remote.odd.url": f"https://me:a@b/{SECRET}@example.invalid/r.git",
    "remote.query.url": f"https://example.invalid/r.git?private_token={SECRET}",
    "remote.ssh.url": f"ssh://me:{SECRET}@example.invalid/r.git",
    "remote.helper.url": f"ext::fetch-with {SECRET}",
    "branch.main.remote": URL,
    "submodule.other.url": URL,
    "filter.lfs.clean": f"TOKEN={SECRET} git-lfs clean",
    "lfs.url": URL,
    "sendemail.smtppass": SECRET,
    "some.tool": SECRET,
}


def plant(folder):
    """Put the secret in every place that belongs to the repository at `folder`."""
    git_dir = folder / git(folder, "rev-parse", "--git-dir")
    for key, value in SETTINGS.items():
        git(folder, "config", key, value)
    git(folder, "update-ref", "--create-reflog", "-m", f"pull {URL}", "refs/heads/pulled", "HEAD")
    (git_dir / "hooks").mkdir(exist_ok=True)
    for name in ("config.worktree", "private.inc", "FETCH_HEAD", "hooks/pre-push", "stored"):
        (git_dir / name).write_text(f"[http]\nextraheader = {SECRET}\n")
    git(folder, "config", "include.path", "private.inc")


def holders(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return [str(f.relative_to(folder)) for f in files if SECRET.encode() in f.read_bytes()]


@pytest.fixture
def source(tmp_path):
    folder = tmp_path / "source"
    folder.mkdir()
    (folder / "value").write_text("1\n")
    git(folder, "init", "-q")
    git(folder, "add", ".")
    git(folder, "commit", "-qm", "theirs")
    return folder


@pytest.mark.parametrize("is_worktree", [False, True])
def test_no_repository_in_the_copy_has_one(source, tmp_path, is_worktree):
    add_submodule(source, "lib", inner="deep")
    given = tmp_path / "tree" if is_worktree else source
    git(source, "worktree", "add", "-q", tmp_path / "tree")
    git(given, "submodule", "update", "-q", "--init", "--recursive")
    git(given, "clone", "-q", source, "vendor/nested")
    git(given, "clone", "-q", "--bare", source, "mirror.git")
    places = ["lib/deep", "lib", "vendor/nested", "mirror.git", "."]
    for folder in (tmp_path / "tree", *(given / place for place in places)):
        plant(folder)
    target, copied = copy(given)
    assert holders(target) == []
    for place in places:
        assert git(target / place, "log", "--all") == git(given / place, "log", "--all")
        assert git(target / place, "remote", "get-url", "origin") == "https://example.invalid/r.git"
    assert copied.warnings == []


def test_files_beside_the_code_that_the_configuration_names_are_left_out(source):
    (source / "shared.gitconfig").write_text("[core]\nautocrlf = input\n")
    git(source, "add", ".")
    git(source, "commit", "-qm", "settings for everyone")
    private = [".git-credentials", ".netrc", "cookies", "deploy key", "inner", "mine", "stored"]
    for name in private:
        (source / name).write_text(f"[include]\npath = inner\n# {SECRET}\n")
    for key, value in {
        "include.path": "../shared.gitconfig",
        "includeIf.onbranch:other.path": str(source / "mine"),
        "credential.helper": "store --file=stored",
        "http.cookieFile": "cookies",
        "core.sshCommand": "ssh -i 'deploy key'",
    }.items():
        git(source, "config", key, value)
    target, copied = copy(source)
    assert holders(target) == []
    assert sorted(copied.left_out) == private
    assert git(target, "config", "core.autocrlf") == "input"
    assert git(target, "status", "--short") == ""


@pytest.mark.parametrize("is_committed", [False, True])
def test_gitmodules_loses_its_password_and_a_committed_one_is_reported(source, is_committed):
    named = '[submodule "b"]\nurl = https://me@example.invalid/b.git\n'
    (source / ".gitmodules").write_text(f'[submodule "a"]\nurl = {URL}\n{named}')
    if is_committed:
        git(source, "add", ".")
        git(source, "commit", "-qm", "oops")
    target, copied = copy(source)
    assert holders(target) == []
    assert (target / ".gitmodules").read_text().endswith(f"//example.invalid/r.git\n{named}")
    assert ["Revoke it" in warning for warning in copied.warnings] == [True] * is_committed


def test_a_url_is_cloned_with_the_users_credentials_and_the_copy_has_none(
    source, tmp_path, monkeypatch
):
    add_submodule(source, "lib")
    (tmp_path / "template").mkdir()
    (tmp_path / "template/config").write_text(f"[http]\nextraheader = {SECRET}\n")
    (tmp_path / "gitconfig").write_text(
        f'[url "{source.as_uri()}"]\ninsteadOf = {URL}\n[protocol "file"]\nallow = always\n'
        f"[init]\ntemplateDir = {tmp_path / 'template'}\n"
    )
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    (tmp_path / "runs").mkdir()
    target, _ = copy(URL, into=tmp_path / "runs")
    assert holders(tmp_path / "runs") == []
    assert git(target / "lib", "log", "--format=%s") == "lib began"


def test_a_reftable_worktree_keeps_its_branch_and_loses_its_reflogs(tmp_path):
    made = subprocess.run(["git", "init", "-q", "--ref-format=reftable", tmp_path / "source"])
    if made.returncode:
        pytest.skip("needs git 2.45")
    git(tmp_path / "source", "commit", "-q", "--allow-empty", "-m", "theirs")
    git(tmp_path / "source", "worktree", "add", "-q", "../tree")
    plant(tmp_path / "tree")
    target, _ = copy(tmp_path / "tree")
    assert git(target, "branch", "--show-current") == "tree"
    assert SECRET not in git(target, "reflog", "--all")
    assert holders(target) == []


def test_a_grader_keeps_its_history_and_no_credential(source, tmp_path):
    plant(source)
    copy_grader(source, tmp_path / "grader")
    assert holders(tmp_path / "grader") == []
    assert git(tmp_path / "grader", "log", "--format=%s") == "theirs"


@pytest.mark.slow
def test_nothing_that_a_comparison_stores_has_one(lab, source):
    add_submodule(source, "lib")
    plant(source / "lib")
    plant(source)
    lab.serve()
    compare = {"arms": ["memento", "continue"], "repeats": 1}
    lab.cli("compare", lab.task(score=SCORE, compare=compare))
    assert holders(lab.runs) == []
    libraries = list(lab.runs.glob("*/runs/*/workspace/lib"))
    assert [git(lib, "log", "--format=%s") for lib in libraries] == ["lib began"] * 2


@pytest.mark.slow
def test_an_image_that_copies_its_context_gets_none(source, docker_client, busybox_image):
    add_submodule(source, "lib")
    for folder in (source / "lib", source):
        git(folder, "config", "http.extraheader", SECRET)
        git(folder, "update-ref", "-m", f"pull {URL}", "refs/heads/pulled", "HEAD")
    (source / "Dockerfile").write_text(
        f"FROM {busybox_image}\nLABEL own={os.getpid()}\nCOPY . /s\n"
    )
    image = images.provide(docker_client, SandboxSpec(build=source), (), print)
    container = docker_client.containers.create(image, "true", network_mode="none")
    try:
        data = b"".join(container.get_archive("/s")[0])
    finally:
        container.remove()
        docker_client.images.remove(image)
    assert SECRET.encode() not in data
    with tarfile.open(fileobj=io.BytesIO(data)) as archive:
        assert {"s/.git/HEAD", "s/.git/modules/lib/HEAD"} <= set(archive.getnames())
