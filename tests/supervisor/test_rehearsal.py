"""A rehearsal takes its script through whatever the strategy does."""

import pytest

import orchestrator
from orchestrator.journal import events as e
from orchestrator.task.load.presets import presets
from tests.harness import SCORE, VALUE

# Each command needs the one before, so none may be skipped, or run in another lane's files.
SCRIPT = [f"[ $(cat value) = {n} ] && echo {n + 1} > value && score {n + 1}" for n in (1, 2, 3)]
COMPACTING = {"summary", "discard", "keep-latest", "keep-latest-summary", "slipstream", "memory"}
QUICK = {"best-of-n", "keep-latest-summary"}


@pytest.mark.parametrize(
    "preset", [pytest.param(p, marks=[] if p in QUICK else pytest.mark.slow) for p in presets()]
)
def test_every_preset_rehearses_the_whole_script(lab, preset):
    keys = {"budget": {"time": "6h"}, "reset": {}, "rehearsal": SCRIPT}
    file = lab.task(VALUE, strategy=preset, score=SCORE, **keys)
    status = orchestrator.run(file, name="run", rehearse=True)

    assert (status["state"], status["best"]) == ("finished", 4)
    assert not any(answer.result.failed for answer in lab.events(e.CallAnswered))
    compacted = any(thread.why == "steps" for thread in lab.events(e.ThreadOpened))
    assert compacted == (preset in COMPACTING)


def test_what_fails_in_a_rehearsal_is_shown_with_its_output_and_counted(lab):
    script = ["nosuchcommand", "echo broken > value\nscore", "true"]
    said = lab.cli("run", lab.task(VALUE, score=SCORE, rehearsal=script), "--rehearse")
    assert "nosuchcommand: command not found [Exit code 127]\n" in said
    assert "$ echo broken > value \N{RETURN SYMBOL} score" in said
    assert "a line like `score: 0.9`): broken" in said
    assert said.count("that failed") == 1
    assert "warning: 2 commands failed" in said


@pytest.mark.slow
def test_the_last_command_of_an_instance_ends_before_the_instance_does(lab):
    script = ["(sleep 1; echo 2 > value) & wait-for --pid $!; score"]
    file = lab.task(VALUE, score=SCORE, rehearsal=script, reset={"grace": "0s"})
    said = lab.cli("run", file, "--rehearse")
    assert said.index("score: 2 (new best)") < said.index("instance 1 ends")
