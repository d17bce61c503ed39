"""A scorer's sandbox that is lost between two of its commands, when none of them can notice."""

import pytest

from orchestrator.journal import events as e
from orchestrator.sandbox.common.sandbox import RuntimeSandbox
from tests.harness import SCORE, VALUE

SETUP = 'echo 7 > "$HOME/installed"'
NEEDS_SETUP = SCORE | {"setup": SETUP, "command": 'cat "$HOME/installed" 2>/dev/null || echo 0'}


@pytest.mark.parametrize(
    ("losses", "value", "error"), [(1, 7, None), (2, None, "its sandbox died")]
)
def test_no_score_is_taken_without_what_its_setup_installed(lab, monkeypatch, losses, value, error):
    run = RuntimeSandbox.run
    remaining = iter(range(losses))

    async def run_and_lose(sandbox, command, *args, **options):
        result = await run(sandbox, command, *args, **options)
        if command == SETUP and next(remaining, None) is not None:
            sandbox.close()
            sandbox.runtime.remove()
        return result

    monkeypatch.setattr(RuntimeSandbox, "run", run_and_lose)
    lab.run(files=VALUE, score=NEEDS_SETUP, budget={"steps": 1})
    first = lab.events(e.Scored)[0]
    assert (first.value, first.error) == (value, error)


@pytest.mark.slow
@pytest.mark.parametrize("when", ["before", pytest.param("after", marks=pytest.mark.soak)])
def test_no_score_is_taken_without_the_artifacts(lab, in_docker, monkeypatch, when):
    receive = RuntimeSandbox.receive
    first_time = iter([when])

    async def receive_and_lose(sandbox, source, paths):
        if (moment := next(first_time, None)) == "before":
            await sandbox.stop()  # which removes its containers
        await receive(sandbox, source, paths)
        if moment == "after":
            await sandbox.stop()

    monkeypatch.setattr(RuntimeSandbox, "receive", receive_and_lose)
    score = {
        "command": "cat /workspace/value 2>/dev/null || echo 0",
        "direction": "maximize",
        "in": "separate",
        "artifacts": ["/workspace/value"],
    }
    streamed = in_docker | {"transport": "stream"}
    lab.run(files=VALUE, score=score, sandbox=streamed, budget={"steps": 1})
    assert lab.events(e.Scored)[0].value == 1
