"""`make placebo`: whole comparisons of agents that ignore their context, so that no arm is better.

Only the model's server is scripted. It exits with 1 if an arm leads by more than chance, or if it
misses an effect that was planted.
"""

import random
import re
import sys
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import pytest

from orchestrator.comparison.results.fairness.equal_steps import cut_to_equal_steps
from orchestrator.comparison.stats.contrasts import contrasts
from tests.comparison.rig import Compared
from tests.fakes import bash
from tests.fakes.environment import forget_real_providers
from tests.harness import SCORE, Lab, working

REPEATS = 5
FORK = {"lanes": 3, "at": ["0%"], "share": "20%"}
ARMS = ["memento", "forget", "fork", "continue"]
NOISY = """echo $(( $(cat value) + $(od -An -N1 -tu1 /dev/urandom) / 2 ))"""
# A job's result is the time for which it has run, over all its sandboxes. It survives a rollback.
JOB = """while :; do echo >> {log}; echo $(( {luck} + $(wc -l < {log}) )) > new; mv new value
sleep 1; done"""


@dataclass(frozen=True)
class Scenario:
    """At each step the agent writes a random number from 0 to 99, which is its score."""

    name: str
    budget: dict
    reset: dict
    scorer: str = SCORE["command"]
    scores_every: int = 5  # steps
    drift: float = 0  # added for each step of the run
    rot: float = 0  # taken away for each step in the context: the planted effect
    wordy: bool = False  # so that a long context costs more
    has_job: bool = False


CHEAP_STEPS = {"reset": {"steps": 2}, "scores_every": 2, "drift": 40, "wordy": True}
STEPS = Scenario("steps, rare scoring", {"steps": 8}, {"steps": 1}, scores_every=8)
ATTEMPTS = Scenario("attempts, noisy scorer", {"attempts": 2}, {"steps": 1}, NOISY, scores_every=3)
# Long enough that starting a job again after a rollback, which is a true cost, is a small one.
TIME = Scenario(
    "time, background job", {"time": "20s"}, {"every": "7s"}, "sleep 6; cat value", has_job=True
)
# So small a budget cannot pay for the note of an instance with more steps.
COST = Scenario("cost", {"cost": 0.12}, **CHEAP_STEPS | {"reset": {"steps": 1}})
TOKENS = Scenario("tokens", {"tokens": 45_000}, **CHEAP_STEPS)
PLACEBOS = [TIME, STEPS, ATTEMPTS, COST, TOKENS]
PLANTED = Scenario("planted effect", {"steps": 6}, {"steps": 3}, drift=80, rot=80, scores_every=6)


def job_luck(seed):
    return random.Random(seed).randrange(10)


def blind_agent(scenario, folder, same_draws):
    """It reads a request only to learn which run is asking, and for a planted effect its length."""
    steps = Counter()

    def step(seen):
        arm, repeat = re.search(r"/trial/runs/(\w+)-(\d+)/", seen.first).groups()
        run = f"{arm}-{repeat}"
        steps[run] += 1
        seed = f"{scenario.name}/{repeat if same_draws else run}"
        if scenario.has_job:
            job = JOB.format(log=folder / f"{run}.log", luck=job_luck(seed))
            start = f"setsid sh -c '{job}' > /dev/null 2>&1 & echo $! > $TMPDIR/job"
            return bash(f"kill -0 $(cat $TMPDIR/job) || {{ {start}; }}; sleep 3")
        draw = random.Random(f"{seed}/{steps[run]}").randrange(100)
        value = draw + scenario.drift * steps[run] - scenario.rot * seen.turn
        commands = [f"echo {value} > value"]
        commands += ["seq 3000"] * scenario.wordy
        commands += ["score"] * (steps[run] % scenario.scores_every == 0)
        return bash("; ".join(commands))

    return working(step)


def compare(lab, scenario, repeats, same_draws=False, arms=ARMS):
    """With `same_draws`, the agent's nth step is the same in every arm, so fair results tie."""
    overlays = {arm: {"reset": scenario.reset} for arm in ("memento", "forget")}
    # What is held back for a closing note would take most of so small a budget.
    overlays["continue"] = {"strategy": "continue", "carry": []}
    overlays["fork"] = overlays["continue"] | {"fork": FORK}
    # With no prompt cache, a long context is dear within a few steps.
    lab.serve(blind_agent(scenario, lab.root, same_draws), min_prefix=10**9)
    lab.task(
        {"value": "0\n"},
        score=SCORE | {"command": scenario.scorer, "in": "clean" if scenario.has_job else "live"},
        budget=scenario.budget,
        reset={},
        compare={"arms": {arm: overlays[arm] for arm in arms}, "repeats": repeats},
    )
    return Compared(lab, seed=1, jobs=10 if scenario.has_job else 1)


def samples_of(scenario):
    """Its runs' results: at equal budget, at equal steps, and if every scoring counted."""
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        forget_real_providers(patch, Path(folder))
        lab = Lab(Path(folder), patch)
        try:
            compared = compare(lab, scenario, REPEATS)
        finally:
            lab.close()
    assert compared.exit_code == 0, compared.told
    results = compared.results
    equal_steps = cut_to_equal_steps(results.plan.tasks[0], results.outcomes)
    return (
        results.samples("run", lambda run: run.value),
        equal_steps and equal_steps.samples,
        results.samples("run", lambda run: run.best_of_all),
    )


def show(label, samples):
    """Print how often a run of each arm beats one of the control. Returns the contrasts."""
    (found,) = contrasts([samples], ARMS[:-1], ARMS[-1], "ranks")
    assert not any(c.p is None or c.all_tied for c in found), f"{label}: nothing was compared"
    cells = [f"{c.chance_to_win:.0%} (p = {c.p_holm:.2g})" for c in found]
    print(f"| {' | '.join([label, *cells])} |", flush=True)
    return found


def show_job_seconds(sample):
    """Without its luck, a job's result shows a bias that five runs an arm would hide."""
    for arm, values in sample.arms.items():
        lucks = [job_luck(f"{TIME.name}/{arm}-{repeat}") for repeat in sample.repeats[arm]]
        print(f"The job of {arm} was scored for {fmean(values) - fmean(lucks):.1f} s of work.")


def main():
    print(f"| budget | {' | '.join(ARMS[:-1])} |")
    fair, tests = [], []
    with ProcessPoolExecutor(3) as pool:
        found = pool.map(samples_of, [*PLACEBOS, PLANTED])
        for scenario in PLACEBOS:
            samples, at_equal_steps, of_all = next(found)
            label = scenario.name
            if scenario.wordy:
                show(f"{label}, at equal budget", samples)
                samples = at_equal_steps
                label += ", at equal steps"
            tests += show(label, samples)
            fair += samples
            if scenario in (STEPS, ATTEMPTS):
                show("the same, if every scoring counted", of_all)
        tests += show("all five budgets together", fair)
        planted = show(PLANTED.name, next(found)[0])
    show_job_seconds(fair[PLACEBOS.index(TIME)])

    # One comparison in twenty has a finding by chance, so a failure takes more than that.
    if leads := [c for c in tests if c.finding == "better" and c.p_holm < 0.01]:
        sys.exit(f"A placebo led: {leads}")
    if any(c.finding != "better" for c in planted):
        sys.exit("The planted effect was missed.")


if __name__ == "__main__":
    main()
