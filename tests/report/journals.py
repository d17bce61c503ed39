"""Writes long journals directly, since running 30,000 steps would take minutes. All is made up."""

import random
from datetime import UTC, datetime, timedelta

import msgspec

from orchestrator.journal import events as e
from orchestrator.journal.folder import RunFolder
from orchestrator.messages import Call, Prompt, Reply, Result, Thinking, Usage
from orchestrator.task.schema import Task
from tests.harness import NOTE

TASK = {
    "name": "long",
    "goal": "Make the kernel as fast as you can.",
    "model": {"name": "made-up"},
    "budget": {"time": "30h"},
    "score": {"command": "bench", "direction": "minimize"},
}
TREE = "00" * 20
# One great gain at once, then small ones, with a failure and a bad idea among them.
NIGHT = [147_734, 931, 940, 926, None, 929, 921, 18_532, 915, 918, 915, 909, 924, 903, 905, 895]


def write_journal(path, steps, each=500, output=1500, score_every=10):
    """A finished run. Step N runs `make target-N`, which prints `built-N-ok` and more."""
    return _write(path, _events(steps, each, output, score_every))


def write_scores(path, scores, metrics=lambda number: {}, score_every=1):
    """A finished run whose attempts, from the baseline on, have these scores. None is a failure."""
    steps = (len(scores) - 1) * score_every
    events = list(_events(steps, max(steps // 3 + 1, 1), 20, score_every))
    places = [place for place, event in enumerate(events) if isinstance(event, e.Scored)]
    for number, (place, value) in enumerate(zip(places, scores, strict=True)):
        events[place] = _scored(events[place].by, value, events[place].description)
        events[place].metrics = metrics(number)
    return _write(path, events)


def _write(path, events):
    folder = RunFolder(path)
    folder.inner.mkdir(parents=True)
    began, clock, instance = datetime(2030, 1, 1, tzinfo=UTC), 0, None
    with folder.journal.open("wb") as file:
        for seq, event in enumerate(events, 1):
            clock += 3 * isinstance(event, e.Replied)
            instance = event.instance or instance
            event.seq, event.clock, event.instance = seq, clock, instance
            event.time = began + timedelta(seconds=clock)
            file.write(msgspec.json.encode(event) + b"\n")
    return folder


def _scored(by, value, description=""):
    error = None if value is not None else "it exited with code 1"
    return e.Scored(by, 0, TREE, description, value, error, (), {}, f"CYCLES: {value}", 1)


def _events(steps, each, output, score_every):
    chance = random.Random(0)
    yield e.RunCreated(e.FORMAT, "0", "id", "long", False, Task.model_validate(TASK).dump())
    yield e.SnapshotTaken(0, TREE)
    yield _scored("baseline", 9000)
    for number, first in enumerate(range(1, steps + 1, each), 1):
        yield e.InstanceStarted(None, "", instance=number)
        yield e.ThreadOpened("work", "made-up", "Be brief.", (), (Prompt("Go."),), thread=number)
        for step in range(first, min(first + each, steps + 1)):
            yield from _step(step, number, 3000 + 380 * (step - first), output, chance)
            if step % score_every == 0:
                value = 1400 + 7000 * 0.02 ** (step / steps) + chance.expovariate(1 / 500)
                value = round(value) if chance.random() > 0.1 else None
                yield _scored("agent", value, f"idea {step}")
        yield e.Triggered("time")
        yield e.NoteWritten("agent", NOTE.format(f"Idea {number}."))
        yield e.InstanceEnded()
    yield e.RunEnded("finished", "budget_time")


def _step(step, thread, context, output, chance):
    thinking = int(chance.expovariate(1 / 300))
    usage = Usage(cache_read=context, output=thinking + 80, thinking=thinking)
    call = Call(f"call-{step}", "bash", {"command": f"make target-{step}"})
    reply = Reply((Thinking({"thinking": "Let me see. " * 20}), call), "calls")
    text = f"built-{step}-ok\n" + "cc -O2 -c kernel.c\n" * (output // 19)
    yield e.Requested("work", context, 8000, 0.1, thread=thread)
    yield e.Replied("work", usage, context / 2e7, False, reply, thread=thread)
    yield e.CallStarted(call.id, thread=thread)
    yield e.CallAnswered(Result(call.id, text), 0, 1.5, thread=thread)
