"""Scripted runs that fork, compact, delegate and get stuck. No model takes part."""

import itertools
import random

from tests.fakes import bash, call, say
from tests.harness import SCORE, VALUE, in_turn, working

ADVICE = "WORKER 1: CONTINUE\nWORKER 2: Unroll the inner loop.\nWORKER 3: Try a lookup table."
TWO_LANES = {"lanes": 2, "at": ["25%"], "share": "25%"}
STUCK = "python3 -c 'import missing'"


def scoring(*values):
    return in_turn(*(f"echo {value} > value; score try-{value}" for value in values))


def race(lab, **keys):
    """Lane 1 reaches 3; lane 2 then 9, and lane 3 only 5; lane 2 goes on alone to 11."""
    keys = {"strategy": "continue", "fork": TWO_LANES, "budget": {"steps": 8}} | keys
    return lab.run(scoring(2, 3, 9, 8, 4, 5, 11, 10), VALUE, score=SCORE, **keys)


def wandering():
    chance, steps = random.Random(1), itertools.count()

    def step(seen):
        value = round(10 + next(steps) ** 0.7 + chance.gauss(0, 2), 1)
        return bash(f"echo {value if chance.random() > 0.1 else 'x'} > value; score an-idea")

    return working(step)


def advised(lab, rounds, advice=ADVICE, **keys):
    """`sla`, with one attempt in each of three lanes. By the CLI, as a browser holds the loop."""
    agent = wandering()
    lab.serve(lambda seen: say(advice) if "WORKER 1" in seen.last else agent(seen))
    keys = {"fork": {"instances": 1}, "budget": {"steps": 3 * rounds}} | keys
    lab.cli("run", lab.task(VALUE, strategy="sla", score=SCORE, **keys))
    return lab.status()


def voted(lab, answer="It is 42."):
    """`best-of-n` with no score. The second of three lanes wins, and the last has other files."""
    agent = in_turn(
        say("I give up."), "echo won > mine", say(answer), "echo lost > mine", say("Forty-two.")
    )

    def script(seen):
        if "ENDING:" in seen.last:
            return say("ENDING: gave_up" if "I give up." in seen.last else "ENDING: confident")
        return say("MAJORITY: 1, 2") if "MAJORITY:" in seen.last else agent(seen)

    keys = {"fork": {"lanes": 3}, "judge": {"votes": 1}, "budget": {"steps": 40}}
    return lab.run(script, strategy="best-of-n", **keys)


def folded(lab):
    agent = in_turn("true", call("delegate", {"task": "Look."}), "ls", say("Nothing here."))
    return lab.run(agent, strategy="fold", budget={"steps": 6})


def struggling(lab, steps=9, **keys):
    """Repeats one command, until a judge has it compacted."""
    agent = working(lambda seen: bash(STUCK))
    script = lambda seen: say("STUCK: 1, 2, 3") if "impartial" in seen.system else agent(seen)  # noqa: E731
    keys = {
        "strategy": "continue",
        "compact": {"signals": "struggle"},
        "reset": {"min_steps": 6},
        "judge": {"model": "claude-haiku-5-5", "every": 3},
        "budget": {"steps": steps},
    } | keys
    return lab.run(script, **keys)
