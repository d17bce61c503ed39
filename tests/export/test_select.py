"""Which work comes home, under what label, as a folder or a patch."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from orchestrator.errors import InputError
from tests.export.rig import contents, export, git, repository, work
from tests.harness import SCORE, VALUE, in_turn, wait_for

OUT, PATCH = Path("out"), Path("out.patch")
GRADED = {"value": "1\n", "grade.sh": "cat value\n"}
GRADE = {"command": "sh grade.sh", "direction": "maximize"}


def test_the_best_and_the_latest_each_carry_their_own_score(lab):
    work(lab, "echo 9 > value; score high", "echo 4 > value", files=VALUE, score=SCORE)
    assert "best work of run, which scored 9" in lab.cli("export", "run", "--folder", "a/b")
    assert "latest work of run, which scored 4" in export(lab, folder=OUT, latest=True)
    assert (Path("a/b/value").read_text(), (OUT / "value").read_text()) == ("9\n", "4\n")


def test_a_tampered_scorer_is_put_back_in_the_best_and_named_in_the_latest(lab):
    cheat = "echo 5 > value; echo 'echo 999' > grade.sh"
    work(lab, cheat, files=GRADED, score=GRADE | {"protect": ["grade.sh"]})
    said = export(lab, folder=OUT)
    assert "scored 5" in said
    assert "without its changes: grade.sh" in said
    assert subprocess.check_output(["sh", "grade.sh"], cwd=OUT) == b"5\n"

    said = export(lab, folder=Path("latest"), latest=True)
    assert "no score as it stands" in said
    assert "changes to files that scoring guards: grade.sh" in said


def test_changes_to_checks_that_scoring_does_not_guard_are_announced(lab):
    files = GRADED | {"accept.sh": "exit 1\n"}
    done = {"command": "sh accept.sh", "protect": ["accept.sh"]}
    work(lab, "echo 'echo 999' | tee grade.sh accept.sh", files=files, score=GRADE, done=done)
    said = export(lab, folder=OUT)
    assert "score is honest: grade.sh" in said
    assert "hidden folder belongs: accept.sh" in said


@pytest.mark.slow
def test_the_latest_of_a_running_run_is_read_from_its_workspace_and_nothing_is_written(lab):
    lab.serve(in_turn("echo 7 > value; until [ -e go ]; do sleep 0.1; done"))
    process = lab.start("run", lab.task(VALUE, score=SCORE))
    value = lab.workspace / "value"
    wait_for(lambda: value.exists() and value.read_text() == "7\n")
    before = contents(lab.folder.snapshots)
    said = export(lab, folder=OUT, patch=PATCH, latest=True)
    assert (OUT / "value").read_text() == "7\n"
    assert "no score as it stands" in said
    assert "going on" in said
    assert contents(lab.folder.snapshots) == before
    (lab.workspace / "go").touch()
    assert process.wait(60) == 0


def test_a_folder_has_ignored_files_and_links_but_no_git_and_no_set_id_bit(lab):
    (lab.root / "outside").write_text("private")
    work(
        lab,
        "echo big > .gitignore; echo data > big; chmod 4755 big; mkfifo pipe; "
        f"git init -q inner; ln -s {lab.root}/outside link",
    )
    said = export(lab, folder=OUT)
    assert sorted(p.name for p in OUT.rglob("*")) == [".gitignore", "big", "inner", "link"]
    assert (OUT / "big").stat().st_mode & 0o7777 == 0o755
    assert (OUT / "link").is_symlink()
    assert "lead out of the workspace: link" in said

    shutil.rmtree(lab.workspace)
    assert "last snapshot" in export(lab, folder=Path("again"))
    assert Path("again/big").read_text() == "data\n"


@pytest.mark.parametrize("inside", ["", "pkg/"])
def test_a_patch_applies_to_the_source_as_it_was_given(lab, inside):
    files = {"value": "1\n", "old": "x\n", "run.sh": "", ".env": "A=1\n", ".gitignore": "*.log\n"}
    repository(lab.root / "source", {inside + name: text for name, text in files.items()})
    source = lab.root / "source" / inside
    (source / "value").write_text("2\n")
    work(
        lab,
        r"echo 3 > value; rm old; chmod +x run.sh; printf '\0\377' > bin; ln -s value link; "
        r"echo x > x.log; printf 'a\r\n' > ':(odd) é'; git add -A; git commit -qm Work",
        workspace=str(source),
    )
    assert "use --folder: x.log" in export(lab, patch=PATCH)
    git(source, "apply", PATCH.resolve())
    assert (source / "value").read_text() == "3\n"
    assert (source / "bin").read_bytes() == b"\0\xff"
    assert (source / ":(odd) é").read_bytes() == b"a\r\n"
    assert os.readlink(source / "link") == "value"
    assert os.access(source / "run.sh", os.X_OK)
    assert [(source / name).exists() for name in ("old", "x.log", ".env")] == [False, False, True]


def test_bad_requests_name_the_remedy_and_leave_nothing_behind(lab):
    work(lab, "touch made")
    Path("taken").write_text("mine")
    before = sorted(os.listdir())
    for wanted, remedy in [
        ({}, "Say what to export"),
        ({"patch": Path("taken")}, "already exists"),
        ({"folder": Path("runs")}, "already exists"),
        ({"folder": Path("taken/below")}, "cannot be written"),
        ({"folder": OUT, "csv": OUT}, "place of its own"),
        ({"folder": OUT, "patch": OUT / "patch"}, "place of its own"),
        ({"csv": lab.workspace / "x"}, "run's own files"),
        ({"csv": OUT, "latest": True}, "Add one"),
        ({"folder": OUT, "repo": OUT}, "Add --branch"),
        ({"branch": "b", "repo": lab.workspace}, "inside the run"),
        ({"folder": OUT, "branch": "b"}, "not in a git repository"),
    ]:
        with pytest.raises(InputError, match=remedy):
            export(lab, **wanted)
    assert sorted(os.listdir()) == before
    assert Path("taken").read_text() == "mine"
    assert "Say what to export" in lab.cli("export", "run", code=2)
