"""The work as a branch in the user's repository."""

from pathlib import Path

import pytest

from orchestrator.errors import InputError
from tests.export.rig import changes, contents, export, git, repository, subjects, work
from tests.harness import SCORE, VALUE

GIVEN = "The workspace as the run was given it"
PUT_BACK = "Put back the files that scoring guards"
REST = "Uncommitted work, added by orchestrate export"
COMMIT = "echo 2 > value; git add -A; git commit -qm Two"


@pytest.fixture
def source(lab):
    return lab.root / "source"


@pytest.mark.parametrize("options", [(), ("--object-format=sha256",)])
def test_commits_keep_their_ids_and_nothing_of_the_users_is_touched(lab, source, options):
    start = repository(source, VALUE, *options)
    work(lab, COMMIT, "git gc -q; echo 3 > value", score=SCORE)
    git(source, "commit", "--allow-empty", "-m", "Meanwhile")
    (source / "value").write_text("staged\n")
    git(source, "add", "value")
    before = contents(source)

    assert start[:12] in export(lab, branch="night/best")
    after = contents(source)
    assert {name: after[name] for name in before} == before
    added = after.keys() - before.keys()
    assert all(name.startswith(".git/objects/") or "heads/night/best" in name for name in added)
    assert subjects(source, "night/best") == ["Two", REST]
    assert git(source, "rev-parse", "night/best~2") == start
    assert git(source, "rev-parse", "night/best~") == git(lab.workspace, "rev-parse", "HEAD")
    assert "scored 3" in git(source, "log", "-1", "night/best")
    assert git(source, "show", "night/best:value") == "3"
    git(source, "fsck", "--strict")


def test_what_was_left_out_is_never_deleted_and_uncommitted_changes_come_first(lab, source):
    repository(source, VALUE | {".env": "A=1", "data/big": "x", "lib": "1", ".gitignore": "key"})
    (source / "lib").write_text("dirty")
    (source / "key").write_text("private")
    only_value = "echo 5 > value; git commit -qm Five value"
    then_all = "git add -A; git commit -qm All; rm .gitignore"
    work(lab, only_value, then_all, workspace={"source": "./source", "exclude": ["data"]})
    assert "the branch's first commit: lib." in lab.cli("export", "run", "--branch", "out")
    assert subjects(source) == [GIVEN, "Five", "All", REST]
    each = [changes(source, f"out~{n + 1}", f"out~{n}") for n in (3, 2, 1, 0)]
    assert each == [["M lib"], ["M value"], [], ["D .gitignore"]]
    assert git(source, "log", "-1", "--format=%an", "out~2") == "orchestrate agent"


def test_committed_tampering_is_undone_by_a_commit_that_says_so(lab, source):
    repository(source, VALUE | {"grade.sh": "cat value"})
    score = {"command": "sh grade.sh", "direction": "maximize", "editable": ["value"]}
    work(lab, f"echo 'echo 999' > grade.sh; {COMMIT}; echo 3 > value", score=score)
    export(lab, branch="out")
    assert subjects(source) == ["Two", PUT_BACK, REST]
    assert changes(source, "out~2", "out~") == ["M grade.sh"]
    assert changes(source) == ["M value"]


def test_a_tracked_hidden_grader_stays_and_a_planted_one_is_announced(lab, source):
    repository(source, VALUE | {"grader/a.sh": "cat value", "grader/b.sh": "true"})
    score = {"command": "sh $GRADER/a.sh", "direction": "maximize", "hidden": "./source/grader"}
    work(lab, f"mkdir grader; echo false > grader/b.sh; {COMMIT}", score=score)
    said = export(lab, branch="out")
    assert (subjects(source), changes(source)) == (["Two"], ["M grader/b.sh", "M value"])
    assert "hidden folder belongs: grader/b.sh" in said


def test_work_in_a_subfolder_goes_back_to_its_place(lab, source, monkeypatch):
    start = repository(source, {"pkg/value": "1\n", "pkg/.env": "A=1", "other": "x"})
    work(lab, COMMIT, workspace="./source/pkg")
    monkeypatch.setenv("GIT_COMMITTER_DATE", "2090-01-01T00:00:00Z")
    git(source, "commit", "--allow-empty", "-m", "Later")
    git(lab.root, "clone", source, "clone")
    git(source, "checkout", "--orphan", "elsewhere")
    git(source, "commit", "-m", "Unrelated")
    for repo in (None, Path("clone")):
        assert "guess" not in export(lab, branch="out", repo=repo)
        home = repo or source
        assert git(home, "rev-parse", "out~") == start
        assert (subjects(home), changes(home)) == (["Two"], ["M pkg/value"])

    git(source, "checkout", "main")
    git(source, "reflog", "expire", "--expire=all", "--all")
    assert f"a guess: {start}" in export(lab, branch="late")


@pytest.mark.parametrize(
    ("vandalism", "kept"),
    [
        ("rm -rf .git", [REST]),
        ("rm -rf .git; git init -q; git add -A; git commit -qm Anew", ["Anew"]),
        ("git reset -q --soft HEAD~; git commit -q --amend -m Amended", ["Amended"]),
        ("echo nonsense > .git/HEAD", [REST]),
        ("rm -f .git/objects/$(git rev-parse HEAD:value | sed 's,..,&/,')", [REST]),
        ("mv .git ../../moved; ln -s ../../moved .git", [REST]),
        (
            "mv .git/objects ../../moved; mkdir -p .git/objects/info; "
            "(cd ../../moved; pwd) > .git/objects/info/alternates",
            [REST],
        ),
    ],
    ids=["deleted", "anew", "rewritten", "bad-head", "lost-object", "symlink", "alternates"],
)
def test_the_files_come_home_whatever_became_of_the_history(lab, source, vandalism, kept):
    start = repository(source, VALUE)
    work(lab, f"{COMMIT}; {vandalism}")
    said = export(lab, branch="out")
    assert (subjects(source), changes(source)) == (kept, ["M value"])
    assert git(source, "rev-parse", "out~") == start
    assert ("gone or damaged" in said) == (kept == [REST])


def test_no_hook_filter_or_monitor_of_the_agents_runs(lab, source):
    repository(source, VALUE)
    work(lab, COMMIT + "; echo 3 > value; echo '* filter=x diff=x' > .gitattributes")
    marker, hooks = lab.root / "ran", lab.workspace / ".git/hooks"
    hooks.mkdir()  # the copy of the repository has none
    for name in ("reference-transaction", "post-index-change", "pre-commit"):
        (hooks / name).write_text(f"#!/bin/sh\ntouch {marker}\n")
        (hooks / name).chmod(0o755)
    for key in ("core.fsmonitor", "filter.x.clean", "diff.x.textconv", "diff.external"):
        git(lab.workspace, "config", key, hooks / "pre-commit")
    export(lab, branch="out", patch=Path("out.patch"))
    assert git(source, "show", "out:value") == "3"
    assert not marker.exists()
    git(lab.workspace, "status")
    assert marker.exists()


def test_submodules_and_converted_files_stay_as_git_stored_them(lab, source):
    repository(source / "module", {"file": "1"})
    repository(source, VALUE | {".gitattributes": "*.bat eol=crlf", "a.bat": "x\r\n"})
    work(lab, "echo 2 | tee value module/file")
    assert "submodules are left out. Use --patch or --folder for them: module/file" in export(
        lab, branch="out"
    )
    assert (subjects(source), changes(source)) == ([REST], ["M value"])


def test_a_run_from_a_url_goes_into_a_clone_even_a_shallow_one(lab, source):
    repository(source, VALUE)
    git(source, "commit", "--allow-empty", "-m", "Second")
    work(lab, COMMIT, workspace=source.as_uri())
    with pytest.raises(InputError, match="--repo"):
        export(lab, branch="out")
    repository(lab.root / "unrelated", {"a": "b"})
    with pytest.raises(InputError, match="lacks commit"):
        export(lab, branch="out", repo=Path("unrelated"))

    git(lab.root, "clone", "--depth=1", source.as_uri(), "clone")
    lab.cli("export", "run", "--branch", "out", "--repo", "clone")
    assert subjects("clone") == ["Two"]
    for name in ("out", "main", "out/below", "-f", "a..b", "HEAD", ""):
        with pytest.raises(InputError, match=r"already has a branch|cannot name a branch"):
            export(lab, branch=name, repo=Path("clone"))


def test_a_repository_made_after_the_run_can_take_the_branch(lab, source):
    work(lab, COMMIT, files=VALUE)
    git(source, "init", "--initial-branch=main")
    export(lab, branch="out")
    assert git(source, "log", "--format=%s", "out").splitlines() == ["Two", GIVEN]


def test_the_repositorys_rules_hold_for_work_in_a_subfolder(lab, source):
    rules = {".gitignore": "*.secret\n*.o\n", ".gitattributes": "*.bat eol=crlf\n"}
    forced = {"pkg/.gitignore": "kept\n", "pkg/kept": "x", "pkg/kept.o": "x"}
    repository(source, rules | forced | {"pkg/value": "1\n", "pkg/a.bat": "x\r\n"})
    (source / ".git/info/exclude").write_text("/pkg/mine\n")
    for name in ("cloud.secret", "mine"):
        (source / "pkg" / name).write_text("private")
    work(lab, COMMIT, "touch built.o new; echo more >> mine", workspace="./source/pkg")
    assert "use --folder: built.o, mine." in export(lab, branch="out")
    assert subjects(source) == ["Two", REST]
    assert changes(source, new="out~") == ["M pkg/value"]
    assert changes(source) == ["A pkg/new", "M pkg/value"]


def test_rules_that_list_what_to_keep_hold_too(lab, source):
    repository(source, {".gitignore": "*\n!*/\n!value\n", "pkg/value": "1\n"})
    (source / "pkg/cloud.secret").write_text("private")
    work(lab, COMMIT, workspace="./source/pkg")
    export(lab, branch="out")
    assert changes(source) == ["M pkg/value"]


def test_a_folder_that_the_repository_ignores_comes_home_only_on_request(lab, source):
    repository(source, {".gitignore": "pkg/\n"})
    work(lab, "touch new", files={"pkg/value": "1\n"}, workspace="./source/pkg")
    with pytest.raises(InputError, match="did not track that folder"):
        export(lab, branch="out")
    export(lab, branch="out", repo=source / "pkg")
    assert changes(source) == ["A pkg/new", "A pkg/value"]
