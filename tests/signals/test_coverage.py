"""`diagnose` reads commands written as text and edits made by programs, or says that it cannot."""

import json
import resource
import shutil

import pytest

from orchestrator.diagnose.episodes import Diagnosis, diagnose_instance
from orchestrator.diagnose.importers.base import HEAD, answered, replied
from orchestrator.diagnose.importers.detect import diagnose_file
from orchestrator.diagnose.run import diagnose_run
from orchestrator.diagnose.text import in_words
from orchestrator.messages import Call, Usage
from tests.harness import SCORE, VALUE, in_turn
from tests.signals.test_diagnose import PI, atif, commands, spans

ERROR = "<returncode>2</returncode>\nmake: *** No rule to make target 'test'."
ALL_CLEAR = "No sign of being stuck"
NO_VERDICT = "Too little could be measured to tell"


def words(instance):
    return in_words(Diagnosis("any", "atif", [instance]))


def transcript(file, form, turns):
    """`turns` are pairs of a reply and what came back."""
    said = [("user", "The task.")]
    said += [row for reply, back in turns for row in [("assistant", reply), ("user", back)]]
    if form == "observation":
        steps = [
            {"source": "agent", "message": reply, "observation": {"results": [{"content": back}]}}
            for reply, back in turns
        ]
        return atif(file, steps)
    if form in ("user", "system"):
        sources = {"user": form, "assistant": "agent"}
        return atif(file, [{"source": sources[role], "message": text} for role, text in said])
    rows = [
        {"type": "message" if form == "pi" else role, "sessionId": "s"}
        | {"message": {"role": role, "content": [{"type": "text", "text": text}]}}
        for role, text in said
    ]
    file.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    return file


@pytest.mark.parametrize("form", ["observation", "user", "system", "claude-code", "pi"])
@pytest.mark.parametrize(
    "block", ["```bash\nmake test\n```", "```\r\nmake test\r\n```", "<bash>make test</bash>"]
)
def test_a_loop_of_commands_written_as_text_is_repetition(tmp_path, form, block):
    turns = [(f"Idea {n}:\n```python\nx = {n}\n```\n{block}", ERROR) for n in range(30)]
    (instance,) = diagnose_file(transcript(tmp_path / "t", form, turns)).instances
    assert spans(instance) == [("repetition", 2, 30, 7)]
    assert "`make test`" in instance.episodes[0].evidence


def test_written_commands_that_get_somewhere_raise_nothing(tmp_path):
    turns = [(f"```sh\necho {n} > a.py; python a.py\n```", "ok") for n in range(30)]
    (instance,) = diagnose_file(transcript(tmp_path / "t", "user", turns)).instances
    assert f"{ALL_CLEAR} in the signals that were measured: " in words(instance)
    assert "repetition, flip_flop, idling, unverified." in words(instance)


@pytest.mark.parametrize("form", ["observation", "user", "pi"])
def test_actions_in_an_unknown_spelling_are_no_all_clear(tmp_path, form):
    turns = [(f"Idea {n}. ACTION: make test", f"{ERROR} {n}") for n in range(30)]
    (instance,) = diagnose_file(transcript(tmp_path / "t", form, turns)).instances
    assert {"repetition", "flip_flop", "unverified"} <= instance.not_measured.keys()
    assert NO_VERDICT in words(instance)
    assert ALL_CLEAR not in words(instance)


def test_one_command_with_results_that_differ_is_no_all_clear():
    call = replied([Call("c", "bash", {"command": "make test"})], Usage())
    instance = diagnose_instance(
        x for n in range(30) for x in (call, answered("c", f"pid {n} died", True))
    )
    assert "`make test` ran 30 times in a row" in instance.not_measured["repetition"]
    assert NO_VERDICT in words(instance)


@pytest.mark.parametrize("first", ["python tune.py", "echo 1 > a.py; git apply fix.diff"])
def test_a_transcript_cannot_show_what_programs_changed(first):
    instance = diagnose_instance(commands(first, *(f"python tune.py {n}" for n in range(9))))
    assert "may have changed files" in instance.not_measured["flip_flop"]
    assert NO_VERDICT in words(instance)


def test_a_short_instance_gets_no_verdict():
    assert NO_VERDICT in in_words(diagnose_file(PI))
    assert words(diagnose_instance([])).count("stuck.\n") == 1


@pytest.mark.slow
def test_snapshots_show_a_flip_flop_that_no_call_does(lab):
    script = in_turn(
        *(f"expr {n % 2} + 0 > value; date +%N > run.log; score {n}" for n in range(8))
    )
    limits = {"budget": {"steps": 8}, "strategy": "continue", "reset": {}}
    lab.run(script, VALUE, score=SCORE, **limits)
    text = lab.cli("diagnose", "run")
    assert "flip_flop, steps 1-8; a reset was due at about step 4" in text
    assert "`value` goes back and forth" in text
    assert "unverified: commands changed value, which shows only from snapshot to snapshot" in text

    shutil.rmtree(lab.folder.snapshots / "differences")  # as in a run of an earlier release
    (instance,) = diagnose_run(lab.folder).instances
    assert "flip_flop" in instance.not_measured


@pytest.mark.slow
def test_snapshots_show_edits_that_shrink(lab):
    large = [f"seq {n}00 {n}50 > code; score" for n in range(1, 10)]
    small = [f"seq {n} {n} >> code; score" for n in range(1, 9)]
    limits = {"budget": {"steps": 17}, "strategy": "continue", "reset": {}}
    lab.run(in_turn(*large, *small), VALUE, score=SCORE | {"editable": ["value", "code"]}, **limits)
    (instance,) = diagnose_run(lab.folder).instances
    assert ("shrinking_edits", 10, 17, 17) in spans(instance)


def test_snapshots_vouch_for_a_run_whose_calls_name_every_edit(lab):
    script = in_turn(*(f"echo {n} > value; expr {n} + 1 > run.log; score" for n in range(2, 10)))
    lab.run(script, VALUE, score=SCORE, budget={"steps": 8}, strategy="continue", reset={})
    assert ALL_CLEAR in in_words(diagnose_run(lab.folder))


@pytest.mark.parametrize(
    ("start", "message"),
    [
        (b"", "no transcript of a known kind"),
        (b'{"data": "', "no transcript of a known kind"),
        (b'{\n "data": [\n', "no transcript of a known kind"),
        (b'{"a": 1}\n' * 1000, "no transcript of a known kind"),
        (PI.read_bytes(), "line 11, cannot be read: it has over"),
        (b'{"schema_version": "ATIF-v1.8", "steps": "', "does not fit in memory"),
        (b"chain", "not valid ATIF"),
    ],
    ids=range(7),
)
def test_a_huge_file_is_refused_in_little_memory(lab, start, message):
    file = lab.root / "huge"
    with file.open("wb") as opened:
        opened.write(start)
        opened.truncate(1 << 30)
    if start == b"chain":
        file = atif(lab.root / "first", [], continued_trajectory_ref="huge")

    def limit():
        resource.setrlimit(resource.RLIMIT_DATA, (500 << 20, 500 << 20))

    process = lab.start("diagnose", file, preexec_fn=limit)
    assert message in process.communicate(timeout=120)[1]
    assert process.returncode == 2


def test_a_trajectory_larger_than_the_part_that_tells_its_kind_is_read(tmp_path):
    file = atif(tmp_path / "t", [{"source": "agent", "message": "x" * (HEAD // 2)}] * 3)
    assert diagnose_file(file).instances[0].steps == 3
