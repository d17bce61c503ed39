"""`run --from`: a new run from another's files and note."""



import orchestrator
from orchestrator.journal import events as e
from orchestrator.journal.folder import RunFolder
from tests.fakes import bash
from tests.harness import SCORE, VALUE, note, wants_note


def noting(*commands):
    """Runs these commands in turn, and numbers its notes."""
    queue = list(commands)
    notes = iter(range(1, 100))

    def script(seen):
        if wants_note(seen):
            return note(f"Finding {next(notes)}.")
        return bash(queue.pop(0) if queue else "true")

    return script


def test_a_child_has_the_files_and_note_of_an_instance_and_outlives_its_parent(lab):
    script = noting(
        "echo 5 > value; score",
        "echo 3 > value; touch mine; git add -A; git commit -qm mine",
        "echo 9 > value",
    )
    lab.run(script, VALUE, score=SCORE)
    task = lab.task(score=SCORE, goal="Make it odd.", budget={"steps": 1})
    status = orchestrator.run(task, from_run="run@instance:1")
    assert status["baseline"] == 3
    child = RunFolder(lab.runs / "run-2")
    first = lab.events(e.ThreadOpened, folder=child)[0].messages[0].text
    print(first)
    assert "Finding 1." in first
    assert (child.workspace() / "mine").exists()
