"""Leases. No GPU is needed: these watch which device each run is given."""

import asyncio

import pytest

from orchestrator.comparison.execute.dispatch import Dispatcher
from orchestrator.comparison.folder import ComparisonFolder
from orchestrator.comparison.plan import build
from orchestrator.comparison.plan.freeze import freeze, frozen_task
from orchestrator.comparison.results.outcome import RunOutcome
from orchestrator.errors import InputError
from tests.comparison.rig import request, write_task
from tests.harness import SCORE


class Watching:
    """An executor that notes which devices are in use whenever a run starts, and runs nothing."""

    def __init__(self, jobs):
        self.at_once, self.live, self.given, self.together = jobs, [], {}, []

    async def perform(self, job):
        self.live.append(job.gpu)
        self.given[job.planned_run.run] = job.gpu
        self.together.append(sorted(self.live))
        for _ in range(1 + len(self.given) % 3 * 50):
            await asyncio.sleep(0)
        self.live.remove(job.gpu)


@pytest.fixture
def planned(lab):
    write_task(lab, sandbox="docker")
    plan = build.wanted_plan(request(lab, gpus=["0", "1"], repeats=5))
    outcomes = {planned_run: RunOutcome() for planned_run in plan.planned_runs()}
    for planned_run in plan.planned_runs()[:2]:
        outcomes[planned_run] = RunOutcome("finished", counted=True, steps=1)
    return ComparisonFolder(lab.runs / "trial"), plan, outcomes


async def test_no_device_serves_two_runs_and_a_begun_run_gets_its_own_again(planned):
    folder, plan, outcomes = planned
    begun = plan.planned_runs()[-2:]
    outcomes |= dict.fromkeys(begun, RunOutcome("interrupted", "signal", gpu="1"))
    executor = Watching(jobs=2)
    await Dispatcher(folder, plan, outcomes, executor, ["0", "1"], None, print).run()
    assert len(executor.given) == 8
    assert [executor.given[planned_run.run] for planned_run in begun] == ["1", "1"]
    assert ["0", "1"] in executor.together
    assert all(len(set(devices)) == len(devices) for devices in executor.together)


def test_a_begun_run_is_not_moved_to_another_device(planned):
    folder, plan, outcomes = planned
    outcomes[plan.planned_runs()[-1]] = RunOutcome("interrupted", "signal", gpu="1")
    with pytest.raises(InputError, match="was begun on GPU 1"):
        Dispatcher(folder, plan, outcomes, Watching(jobs=1), ["0"], None, print)


def test_the_device_is_in_the_task_that_the_sandbox_and_the_scorer_are_made_from(planned):
    folder, plan, _ = planned
    plan.tasks[0].image = "sha256:0123"
    freeze(plan.tasks[0], folder)
    sandbox = frozen_task(plan, plan.planned_runs()[0], folder, "1").sandbox
    assert (sandbox.gpus, sandbox.image) == (("1",), "sha256:0123")


def test_a_scorer_that_names_a_device_gets_the_leased_one(lab):
    write_task(lab, sandbox="docker", score=SCORE | {"sandbox": {"gpus": ["0"]}})
    plan = build.wanted_plan(request(lab, gpus=["0", "1"]))
    plan.tasks[0].image, folder = "sha256:0123", ComparisonFolder(lab.runs / "trial")
    freeze(plan.tasks[0], folder)
    assert frozen_task(plan, plan.planned_runs()[0], folder, "1").score.sandbox.gpus == ("1",)
