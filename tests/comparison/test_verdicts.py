"""What is said of results that a test makes up."""

import sys

import pytest

from orchestrator.comparison.folder import ComparisonFolder
from orchestrator.comparison.plan import build
from orchestrator.comparison.plan.model import StartPoint
from orchestrator.comparison.results import numbers
from orchestrator.comparison.results.outcome import Gain, RunOutcome
from orchestrator.comparison.results.write import as_data, publish
from tests.comparison.rig import MARKED, request, write_task

HIGH, LOW = [11, 12, 13, 14, 15], [1, 2, 3, 4, 5]


def ended(best, **fields):
    usual = {"counted": True, "best": best, "cost": 1, "resets": 1, "gains": [Gain(best)]}
    return RunOutcome("finished", **usual | {"reason": "budget_cost"} | fields)


def published(lab, plan, outcome_of):
    folder = ComparisonFolder(lab.runs / "trial")
    folder.path.mkdir(parents=True, exist_ok=True)
    outcomes = {
        planned_run: outcome_of(planned_run) or RunOutcome() for planned_run in plan.planned_runs()
    }
    return as_data(publish(plan, outcomes, folder))


def said_of(lab, ours, control, repeats=None, keys=None, **fields):
    """Runs beyond the scores given are still to come."""
    write_task(lab, **keys or {})
    plan = build.wanted_plan(request(lab, repeats=repeats or len(ours)))

    def outcome_of(planned_run):
        scores = control if planned_run.arm == "continue" else ours
        return planned_run.repeat <= len(scores) and ended(scores[planned_run.repeat - 1], **fields)

    return published(lab, plan, outcome_of)


def test_a_finding_says_how_ties_count_and_that_p_is_corrected(lab):
    arms = MARKED | {"blank": {}}
    data = said_of(lab, HIGH, LOW, keys={"compare": {"arms": arms}})
    assert data["verdict"] == (
        "ours did better than continue. One run of ours beats one of continue 100% of the time, "
        "counting a tie as half (95% interval 61% to 100%; 50% is no difference). The difference "
        "in mean best is +10.0 (+7.7 to +12.3). Luck alone would seldom give so clear a result "
        "(p = 0.024, allowing for trying 2 arms)."
    )
    assert data["caveats"] == []


def test_a_lead_before_the_last_run_is_called_provisional(lab):
    data = said_of(lab, HIGH, LOW, repeats=10)
    assert data["verdict"].startswith("So far: ours did better")
    assert any("provisional" in caveat for caveat in data["caveats"])


def test_one_run_of_each_arm_promises_no_number_of_repeats(lab):
    assert said_of(lab, [3], [2])["verdict"].endswith("A finding takes at least 5 repeats.")


def test_intervals_are_disowned_where_most_runs_tie(lab):
    (caveat,) = said_of(lab, HIGH, [1, 1, 1, 1, 2])["caveats"]
    assert caveat.startswith("Most runs tie in run. Do not trust the intervals")


def test_the_last_bit_of_a_float_is_no_finding(lab):
    (contrast,) = said_of(lab, [0.1 + 0.2] * 5, [0.3] * 5)["contrasts"]
    assert (contrast["finding"], contrast["all_tied"]) == ("cannot_tell", True)


def test_a_p_just_above_the_line_is_not_shown_on_it():
    assert [numbers.p_value(p) for p in (0.05, 0.0504, 0.06)] == ["0.050", "0.051", "0.060"]


def test_an_arm_that_never_reset_is_pointed_out(lab):
    (caveat,) = said_of(lab, HIGH, LOW, resets=0)["caveats"]
    assert caveat.startswith("No run of ours was ever reset")


@pytest.mark.parametrize("scale", [1e200, 1e-200, sys.float_info.max / 16])
def test_scores_of_any_size_are_published(lab, scale):
    high, low = ([scale * score for score in scores] for scores in (HIGH, LOW))
    (contrast,) = said_of(lab, high, low)["contrasts"]
    assert (contrast["finding"], contrast["p"]) == ("better", pytest.approx(0.0122, abs=1e-4))
    assert contrast["difference"]["value"] / scale == pytest.approx(10)
    assert "Infinity" not in (lab.runs / "trial" / "results.json").read_text()


def test_one_tasks_difference_is_not_given_as_that_of_all_tasks(lab):
    first = write_task(lab, name="pass", score=None, done="false").rename("pass.yaml")
    plan = build.wanted_plan(request(lab, tasks=[first, write_task(lab)]))
    data = published(
        lab, plan, lambda planned_run: planned_run.task == "run" and ended(len(planned_run.arm))
    )
    assert data["contrasts"][0]["difference"] is None
    assert "success rate" not in data["verdict"]


def test_the_arms_means_are_over_the_same_starts(lab):
    write_task(lab)
    plan = build.wanted_plan(request(lab))
    plan.tasks[0].starts = (StartPoint("low", "low", 1), StartPoint("high", "high", 1))
    best = {("low", "ours"): 2, ("low", "continue"): 3, ("high", "ours"): 100}
    data = published(lab, plan, lambda s: (v := best.get((s.start, s.arm))) and ended(v))
    assert [arm["mean"]["value"] for arm in data["tasks"][0]["arms"]] == [2, 3]


def test_one_dud_does_not_hide_a_lead_and_is_shown(lab):
    data = said_of(lab, [-100, *range(21, 30)], [*range(1, 11)], baseline=-100, best_seen=0)
    assert data["contrasts"][0]["finding"] == "better"
    assert [arm["median"] for arm in data["tasks"][0]["arms"]] == [24.5, 5.5]


def test_a_run_with_no_gain_or_no_score_is_a_dud(lab):
    write_task(lab)
    plan = build.wanted_plan(request(lab, repeats=3))
    bests = {"ours": [None, 1, 7], "continue": [2, 3, 4]}

    def outcome_of(run):
        best = bests[run.arm][run.repeat - 1]
        return ended(best, best_seen=best, baseline=1)

    arms = published(lab, plan, outcome_of)["tasks"][0]["arms"]
    assert [(arm["duds"], arm["median"]) for arm in arms] == [(2, 1), (0, 3)]


def test_no_finding_says_what_could_have_been_found(lab):
    data = said_of(lab, [1, 3, 5, 7, 9], [2, 4, 6, 8, 10])
    assert "This does not show that they are equal" in data["verdict"]
    assert f"wins at least {data['detectable']['chance_to_win']:.0%}" in data["verdict"]
    assert data["contrasts"][0]["repeats_needed"] > 5


def test_tasks_with_opposite_results_are_said_to_disagree(lab):
    first = write_task(lab, name="other").rename("other.yaml")
    plan = build.wanted_plan(request(lab, tasks=[first, write_task(lab)], repeats=5))
    data = published(
        lab, plan, lambda s: ended(s.repeat + 10 * ((s.arm == "ours") == (s.task == "run")))
    )
    assert "The tasks disagree" in data["verdict"]
    assert "0% on other, 100% on run" in data["verdict"]
    assert data["contrasts"][0]["normalised"]["value"] == pytest.approx(0)


def test_the_first_releases_method_gives_a_finding_though_a_run_has_no_score(lab):
    write_task(lab)
    plan = build.wanted_plan(request(lab, repeats=5))
    plan.method = "means"
    scores = {"ours": HIGH, "continue": [None, *LOW]}
    data = published(lab, plan, lambda run: ended(scores[run.arm][run.repeat - 1]))
    assert data["verdict"].startswith("ours did better than continue (by ranks; p = 0.008).")
