"""Feeds scores whose truth is known through the statistics of `compare`, and counts the answers.

python -m tests.comparison.simulation [TRIALS]
"""

import math
import sys
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from orchestrator.comparison.stats.contrasts import Sample, arm_mean, contrasts, mostly_tied

EFFECT = 1.5  # standard deviations


@dataclass(frozen=True)
class Scores:
    draw: Callable
    mean: float
    deviation: float


SCORES = {
    "normal": Scores(lambda rng, n: rng.normal(size=n), 0, 1),
    "log-normal": Scores(
        lambda rng, n: rng.lognormal(0, 0.5, n),
        math.exp(0.125),
        math.sqrt((math.exp(0.25) - 1) * math.exp(0.25)),
    ),
    "tied": Scores(lambda rng, n: rng.binomial(4, 0.5, n).astype(float), 2, 1),
}
MOSTLY_STUCK = Scores(lambda rng, n: rng.binomial(1, 0.2, n).astype(float), 0.2, 0.4)
# The runs that leave the baseline gain a log-normal amount.
SELDOM_GAINS = Scores(
    lambda rng, n: MOSTLY_STUCK.draw(rng, n) * SCORES["log-normal"].draw(rng, n),
    0.2 * math.exp(0.125),
    math.sqrt(0.2 * math.exp(0.5) - 0.04 * math.exp(0.25)),
)


def covers(estimate, truth):
    """An interval that is withheld counts as a miss."""
    return bool(estimate and estimate.low is not None and estimate.low <= truth <= estimate.high)


def simulate(scores, repeats, trials, effect=0.0, measure="maximize", arms=1, starts=1, tasks=1):
    """The share of trials with each outcome. The first arm is better by `effect` deviations."""
    rng, counts = np.random.default_rng(0), Counter()
    names = [f"arm{n}" for n in range(arms)]
    shift = effect * scores.deviation * (-1 if measure == "minimize" else 1)
    for _ in range(trials):
        samples = [
            Sample(
                f"task{task}",
                measure,
                {
                    # Starts differ far more than arms do, and tasks differ in their units.
                    name: (
                        (scores.draw(rng, repeats) + shift * (name == "arm0") + 10 * start)
                        * 1000**task
                    ).tolist()
                    for name in [*names, "control"]
                },
            )
            for task in range(tasks)
            for start in range(starts)
        ]
        (found,) = contrasts([samples], names, "control")
        counts[found[0].finding] += 1
        counts["any"] += any(each.finding != "cannot_tell" for each in found)
        truth = scores.mean + 5 * (starts - 1)
        mean = covers(arm_mean(samples[:starts], "control"), truth)
        difference, warned = covers(found[0].difference, shift), mostly_tied(samples[:starts])
        counts.update(mean=int(mean), difference=int(difference), warned=int(warned))
        counts["missed unwarned"] += not (warned or mean)
    return Counter({name: count / trials for name, count in counts.items()})


def looking_again(trials, looks=(5, 10, 15, 20)):
    """How often identical arms are called different by someone who adds repeats until they are."""
    rng, alarms = np.random.default_rng(0), 0
    for _ in range(trials):
        arm, control = rng.normal(size=(2, looks[-1])).tolist()
        samples = (Sample("", "maximize", {"a": arm[:n], "c": control[:n]}) for n in looks)
        alarms += any(contrasts([[s]], ["a"], "c")[0][0].finding != "cannot_tell" for s in samples)
    return alarms / trials


def row(label, scores, repeats, trials, **design):
    same = simulate(scores, repeats, trials, **design)
    cells = [same["any"], same["mean"], same["difference"] or None, same["warned"]]
    if design.get("measure") == "success":
        cells += [None] * 3
    else:
        up, down = (
            simulate(scores, repeats, trials, EFFECT, measure, **design)
            for measure in ("maximize", "minimize")
        )
        cells += [up["better"], down["better"], max(up["worse"], down["worse"])]
    shares = ("" if cell is None else f"{cell:.1%}" for cell in cells)
    print("|", " | ".join([label, str(repeats), *shares]), "|", flush=True)


def main(trials):
    print(
        "| scores | repeats | false alarm | mean covered | difference covered | ties warned of "
        "| found, maximize | found, minimize | wrong way |\n" + "| --- " * 9 + "|"
    )
    for name, scores in SCORES.items():
        for repeats in (5, 10):
            row(name, scores, repeats, trials)
    normal = SCORES["normal"]
    row("normal", normal, 3, trials)
    row("normal, 3 arms and a control", normal, 10, trials, arms=3)
    row("normal, 10 starts", normal, 1, trials, starts=10)
    row("log-normal, 3 starts", SCORES["log-normal"], 3, trials, starts=3)
    row("log-normal, 2 tasks", SCORES["log-normal"], 5, trials, tasks=2)
    row("success, 1 in 5", MOSTLY_STUCK, 10, trials, measure="success")
    row("4 in 5 runs tied", MOSTLY_STUCK, 5, trials)
    for scores in (MOSTLY_STUCK, SELDOM_GAINS):
        missed = (simulate(scores, repeats, trials)["missed unwarned"] for repeats in (5, 10))
        print("\nMeans missed with no warning, at 5 and 10 repeats:", *map("{:.1%}".format, missed))
    print(f"\nFalse alarms, looking at 5, 10, 15 and 20 repeats: {looking_again(trials):.1%}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 4000)
