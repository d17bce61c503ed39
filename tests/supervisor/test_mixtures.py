"""The keys are orthogonal: any mixture of them takes an unruly model, a kill and a resume."""

import itertools
import random
import re
import signal

import pytest

from orchestrator.errors import InputError
from orchestrator.journal import events as e
from orchestrator.task.load.loader import load_task
from orchestrator.task.load.presets import presets
from tests.fakes import bash, call, calls, drop, say
from tests.harness import SCORE, VALUE
from tests.processes import exit_code, spawn

RULE = "Keep the signature of solve()."
ON_CHAT = {"name": "kimi", "api": "openai", "price": {"input": 1, "output": 4}}
CHOICES = {
    "strategy": list(presets()),
    "model": ["claude-sonnet-5-6", ON_CHAT, ON_CHAT | {"context_window": "12k"}],
    "budget": [{"steps": 14}, {"steps": 30, "tokens": "70k"}, {"steps": 30, "cost": 0.12}],
    "reset": [
        {"steps": 4},
        {"context": "3k"},
        {"attempts": 2},
        {"signals": ["struggle", "no_alternative", "repetition"], "min_steps": 2},
    ],
    "compact": [None, {"steps": 3}, {"context": "3k"}, {"signals": ["struggle"]}],
    "fork": [None, None, {"lanes": 2, "share": "20%", "jobs": 2}, {"lanes": 2, "share": "30%"}],
    "tools": [None, ["delegate", "memory"]],
    "note": [None, {"check": True}],
    "judge": [{"every": 2}, {"every": 3, "outcome": True, "votes": 2, "model": ON_CHAT}],
    "score": [SCORE, SCORE, SCORE | {"confirm": 1}, SCORE | {"visible": False}, None],
    "done": [None, None, "test -e never", {"review": True}],
}
WRITES = [
    *("requested", "replied", "call_started", "call_answered", "thread_opened", "prompted"),
    *("snapshot_taken", "scored", "triggered", "instance_started", "note_written", "judged"),
]


def some_task(lab, chance):
    while True:
        keys = {key: value for key in CHOICES if (value := chance.choice(CHOICES[key]))}
        try:
            return load_task(lab.task(VALUE, rules=[RULE], **keys))
        except InputError:
            continue


def unruly(chance):
    numbers = itertools.count(2)

    def answer(seen):
        if chance.random() < 0.03:
            return drop()
        if "under each of" in seen.last and chance.random() < 0.7:
            headings = re.findall(r"^## .*", seen.last, re.MULTILINE)
            return say("\n".join(f"{heading}\nNoted." for heading in headings))
        if not seen.tools or chance.random() < 0.15:
            text = "STUCK: 1, 2\nALTERNATIVE: no\nENDING: confident\nWORKER 1: CONTINUE"
            return say(chance.choice([text, text, "VERDICT: NOT DONE", ""]), thinking="Hm.")
        score = bash(f"echo {next(numbers)} > value; score")
        return chance.choice(
            [
                *(score, score, bash("seq 900"), calls(bash("false"), score)),
                *(call("bash", "{broken"), call("delegate", {"task": "Look."})),
            ]
        )

    return answer


@pytest.mark.parametrize(
    "seed",
    [pytest.param(n, marks=pytest.mark.slow if n < 12 else pytest.mark.soak) for n in range(200)],
)
def test_any_mixture_of_keys_keeps_the_budget_and_the_rules(lab, seed):
    chance = random.Random(seed)
    task = some_task(lab, chance)
    point = f"{chance.choice(['before', 'after'])}:{chance.choice(WRITES)}", chance.randint(1, 5)
    provider = lab.serve(unruly(chance))
    print(task.dump(), point)
    assert exit_code(spawn("run", "task.yaml", crash_at=point)) in (0, 3, -signal.SIGKILL)
    status = lab.resume()

    assert status["state"] in ("finished", "stopped"), status["message"]
    assert status["reason"] not in ("outage", "sandbox_down"), status["message"]
    for unit, limit in task.budget:
        assert not limit or status["spent"][unit] <= limit
    assert status["spent"]["tokens"] >= provider.billed.tokens
    assert all(RULE in seen.system for seen in provider.requests)
    assert len(lab.events(e.Requested)) == len(lab.events(e.Charged))
    assert lab.status() == status
    assert (lab.folder.path / "report.html").exists()
