"""Runs a task's trial, and says what it shows of a long run."""

from collections.abc import Callable, Iterator
from pathlib import Path

from orchestrator.journal import events as e
from orchestrator.meter.sizes import sizes
from orchestrator.runner.doctor.estimate import estimate_hour
from orchestrator.runner.doctor.exchange import ToolExchange
from orchestrator.runner.doctor.result import DoctorResult
from orchestrator.runner.doctor.trial import Trial, as_trial, run_trial
from orchestrator.runner.doctor.usage import check_caching, check_reasoning, check_usage
from orchestrator.support.aio import run_interruptibly
from orchestrator.support.text import plural
from orchestrator.support.units import limits_in_words, rough_money
from orchestrator.task.schema import Task

_NOT_TRIED = "scoring, notes and resets. `orchestrate run TASK --rehearse` tries those for free."


def predict_run(task: Task, runs_dir: Path, tell: Callable[[str], None]) -> Iterator[DoctorResult]:
    """Raises InputError; or KeyboardInterrupt, once the trial is deleted."""
    small = as_trial(task)
    cap = small.budget
    limits = limits_in_words(
        steps=cap.steps, time=cap.time, cost=cap.cost, tokens=None if cap.cost else cap.tokens
    )
    tell(f"starting a trial run of the agent and the model, which stops after {limits}")
    trial = run_interruptibly(run_trial(small, runs_dir, tell))
    ended = trial.state.ended
    if ended and ended.state == "interrupted":
        yield _trial_cost(trial)
        raise KeyboardInterrupt
    exchange = ToolExchange(trial)
    yield from exchange.results()
    if exchange.second:
        replies = exchange.replies
        caching = check_caching(replies, task.model)
        yield from (check_reasoning(replies, task.model), check_usage(replies), caching)
        full_context = sizes(trial.state).full_context
        yield estimate_hour(task, replies[0].usage.context, full_context, caching.level == "ok")
        yield DoctorResult("note", "not tried", _NOT_TRIED)
    yield _trial_cost(trial)


def _trial_cost(trial: Trial) -> DoctorResult:
    spent = trial.state.spent
    charged = [x for x in trial.events if isinstance(x, e.Charged) and x.usage.tokens]
    if not charged:
        return DoctorResult("note", "the trial", "cost nothing")
    about = "about " if any(event.estimated for event in charged) else ""
    text = f"took {plural(len(charged), 'request')} and {about}{spent.tokens:,} tokens, "
    if spent.cost is None:
        text += "at an unknown price"
    else:
        listed = " at the API's price" if trial.state.task.agent.login else ""
        text += f"and cost {about}{rough_money(spent.cost)}{listed}"
    if about:
        text += ". That is an estimate, because the server did not report all of the usage."
    return DoctorResult("note", "the trial", text)
