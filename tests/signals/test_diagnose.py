"""`orchestrate diagnose` on real runs, on recordings of real agents, and on bad files."""

import json
from pathlib import Path

import pytest

from orchestrator.diagnose.episodes import Diagnosis, diagnose_instance
from orchestrator.diagnose.importers.base import answered, replied
from orchestrator.diagnose.importers.detect import diagnose_file
from orchestrator.diagnose.text import in_words
from orchestrator.errors import InputError
from orchestrator.export.atif import write_trajectories
from orchestrator.journal import events as e
from orchestrator.messages import Call, Usage
from tests.harness import SCORE, VALUE, in_turn

RECORDINGS = Path(__file__).parent / "recordings"
CLAUDE = RECORDINGS / "claude-code.transcript.jsonl"
PI = RECORDINGS / "pi.session.jsonl"


def spans(instance):
    return [(x.signal, x.first_step, x.last_step, x.due_step) for x in instance.episodes]


def commands(*names):
    for name in names:
        yield replied([Call("c", "bash", {"command": name})], Usage())
        yield answered("c", "the same", False)


def atif(path, steps, **root):
    numbered = [{"step_id": n, "message": ""} | step for n, step in enumerate(steps, 1)]
    document = {"agent": {"name": "any", "version": "1"}, "steps": numbered} | root
    path.write_text(json.dumps(document, indent=1))
    return path


def keystrokes(keys, **fields):
    call = {"tool_call_id": "c", "function_name": "bash_command", "arguments": {"keystrokes": keys}}
    screen = {"results": [{"content": [{"type": "text", "text": "$"}]}]}
    return {"source": "agent", "tool_calls": [call], "observation": screen} | fields


@pytest.mark.slow
def test_a_run_is_read_instance_by_instance_and_so_is_its_export(lab):
    script = in_turn(*["ls", "cat value"] * 5, *(f"score 'try {n}'" for n in range(10)))
    lab.run(script, VALUE, score=SCORE, budget={"steps": 20, "time": "1h"}, reset={"steps": 10})

    text = lab.cli("diagnose", "run")
    assert "Instance 1: 10 steps, ended by steps\n" in text
    assert "repetition, steps 3-10; a reset was due at about step 8\n" in text
    assert "The same 2 commands" in text
    assert "10 attempts in a row did not beat 1." in text
    first, second = json.loads(lab.cli("diagnose", lab.folder.journal, "--json"))["instances"]
    assert first["not_measured"]["plateau"] == "no scores"
    assert "plateau" not in second["not_measured"]
    assert [episode["signal"] for episode in second["episodes"]] == ["plateau"]

    write_trajectories(lab.folder, lab.root / "atif")
    exported = json.loads(lab.cli("diagnose", lab.root / "atif", "--json"))
    assert [instance["steps"] for instance in exported["instances"]] == [10, 10]
    assert exported["instances"][0]["episodes"] == first["episodes"]


def test_a_long_loop_is_one_episode_and_a_later_one_is_another():
    def new(first, last):
        return (f"probe {n}" for n in range(first, last + 1))

    events = commands(*new(1, 136), *["a", "b", "c"] * 18, *new(191, 250), *["d"] * 7)
    assert spans(diagnose_instance(events)) == [
        ("repetition", 140, 190, 145),
        ("repetition", 252, 257, 257),
    ]


def test_a_judges_signal_is_called_model_labelled():
    judged = e.Signalled("struggle", 0.6, 1, 3, "It is stuck\nin 3 of 5 steps.", judged=True)
    free = e.Signalled("plateau", 10, 1, 3, "Measured again, so not repeated.")
    instance = diagnose_instance([*commands("a", "b", "c"), judged, free])
    text = in_words(Diagnosis("run", "run", [instance]))
    assert "struggle (model-labelled), steps 1-3; a reset was due at about step 3" in text
    assert "    It is stuck in 3 of 5 steps.\n" in text
    assert "    no_alternative: no judge was asked" in text
    assert len(instance.episodes) == 1


@pytest.mark.parametrize("name", [CLAUDE.name, "claude-code.stdout.jsonl"])
def test_claude_code_rows_are_joined_into_steps(name):
    diagnosis = diagnose_file(RECORDINGS / name)
    (instance,) = diagnosis.instances
    assert (diagnosis.format, instance.steps) == ("claude-code", 14)
    assert [span[0] for span in spans(instance)] == ["flip_flop", "repetition"]
    assert "context" not in instance.not_measured


def test_claude_codes_sub_agents_count_only_in_their_own_file(tmp_path):
    main, file = CLAUDE.read_text(), tmp_path / "any name"
    aside = main.replace('"isSidechain":false', '"isSidechain":true')
    for text in (main + aside, aside):
        file.write_text(text)
        assert diagnose_file(file).instances[0].steps == 14


@pytest.mark.parametrize(("name", "steps"), [(PI.name, 3), ("pi-error.stdout.jsonl", 1)])
def test_pi_replies_are_steps_and_its_errors_are_not(name, steps):
    diagnosis = diagnose_file(RECORDINGS / name)
    assert (diagnosis.format, diagnosis.instances[0].steps) == ("pi", steps)
    assert diagnosis.instances[0].episodes == []


def test_a_loop_shows_in_a_pi_session_that_is_still_being_written(tmp_path):
    lines = PI.read_text().splitlines(keepends=True)
    file = tmp_path / "session"
    file.write_text("".join(lines[:5] + lines[5:9] * 4) + lines[9][:50])
    assert spans(diagnose_file(file).instances[0]) == [("repetition", 3, 8, 8)]


@pytest.mark.parametrize(("prompt", "signals"), [("Go on.", ["idling"]), ("And {}?", [])])
def test_replies_to_nudges_are_idle_and_replies_to_questions_are_not(tmp_path, prompt, signals):
    turns = [
        ({"source": "user", "message": prompt.format(n)}, {"source": "agent"}) for n in range(9)
    ]
    file = atif(tmp_path / "t.json", [step for turn in turns for step in turn])
    assert [span[0] for span in spans(diagnose_file(file).instances[0])] == signals


def test_an_atif_chain_is_followed_without_its_copied_steps(tmp_path):
    thinking = [
        keystrokes(f"try {n}\n", metrics={"extra": {"reasoning_tokens": 900 if n < 20 else 90}})
        for n in range(40)
    ]
    copied = [keystrokes("make\n", is_copied_context=True)] * 9
    atif(tmp_path / "next.json", copied + [keystrokes("make\n")] * 7)
    file = atif(tmp_path / "t.json", thinking, continued_trajectory_ref="next.json")
    first, second = diagnose_file(file).instances
    assert spans(first) == [("thinking_decay", 21, 40, 40)]
    assert spans(second) == [("repetition", 2, 7, 7)]
    assert second.not_measured["thinking_decay"] == "no thinking counts"
    assert second.not_measured["context"] == "no token counts"


@pytest.mark.parametrize(
    ("reference", "warning"),
    [("gone.json", "is missing"), ("t.json", "read already"), ("../out.json", "outside")],
)
def test_a_broken_chain_is_read_as_far_as_it_goes(tmp_path, reference, warning):
    (tmp_path / "in").mkdir()
    atif(tmp_path / "out.json", [keystrokes("ls")])
    file = atif(tmp_path / "in/t.json", [keystrokes("ls")], continued_trajectory_ref=reference)
    diagnosis = diagnose_file(file)
    assert len(diagnosis.instances) == 1
    assert warning in diagnosis.warnings[0]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty. Give a run"),
        (b"goal: Make it fast.\n", "no transcript of a known kind"),
        (b"\x89PNG\r\n\x00\xff", "no transcript of a known kind"),
        (b'{"a": 1}\n{"a": 2}\n', "no transcript of a known kind"),
        (b"[" * 10_000, "no transcript of a known kind"),
        (b'{\n"schema_version": "ATIF-v1.8",\n"steps": [', "not valid ATIF.*line 3"),
        (b'{"agent": {}, "steps": [{"source": 1}]}', r"not valid ATIF.*steps\[0\].source"),
        (PI.read_bytes() + b"oops\n", "line 11, cannot be read"),
        (b'{"type": "user", "sessionId": "s", "message": 3}\n', "line 1, cannot be read"),
        (b'{"type": "run_created"}\n', "as journal.jsonl"),
    ],
    ids=range(10),
)
def test_any_other_file_is_refused_with_the_reason(tmp_path, content, message):
    (tmp_path / "file").write_bytes(content)
    with pytest.raises(InputError, match=message):
        diagnose_file(tmp_path / "file")


def test_a_name_that_is_neither_file_nor_run_is_bad_input(lab):
    assert "lost.jsonl is not a file. There is no run" in lab.cli("diagnose", "lost.jsonl", code=2)
