"""What an hour of a task might cost, from its prices, its resets and an assumed pace."""

import math
from collections.abc import Iterator
from statistics import fmean

from orchestrator.messages import Usage
from orchestrator.models.prices import PriceTable
from orchestrator.runner.doctor.result import DoctorResult
from orchestrator.startup import preflight
from orchestrator.support.units import rough_count, rough_duration, rough_money
from orchestrator.task.schema import Task

_STEP_SECONDS = 20
_REPLY_TOKENS = 500
_RESULT_TOKENS = 1000
_STEPS_AN_HOUR = 3600 // _STEP_SECONDS
_LONGEST_THREAD = 24 * _STEPS_AN_HOUR


def estimate_hour(
    task: Task, first_prompt: int, full_context: int | None, is_cached: bool
) -> DoctorResult:
    """`is_cached` says that caching was seen to work. Otherwise both cases are given."""
    prices = preflight.prices(task, task.model)
    cached = list(_thread(task, prices, first_prompt, full_context, is_cached=True))
    plain = list(_thread(task, prices, first_prompt, full_context, is_cached=False))
    thread = cached if is_cached else plain
    if prices is None:
        tokens = rough_count(_per_hour([usage.tokens for usage in thread]))
        text = f"about {tokens} tokens. Set model.price to see that in dollars."
    else:
        cost = _per_hour([prices.cost(usage) for usage in thread])
        if_cached = _per_hour([prices.cost(usage) for usage in cached])
        text = f"about {rough_money(cost)} {'with' if is_cached else 'without'} caching"
        if task.budget.cost and cost:
            lasts = rough_duration(task.budget.cost / cost * 3600)
            text += f", so a budget of {rough_money(task.budget.cost)} lasts about {lasts}"
        text += f". With caching it would be {rough_money(if_cached)}." if if_cached < cost else "."
    assumed = (
        f"This assumes that a step takes {_STEP_SECONDS} s and adds {_REPLY_TOKENS} tokens of "
        f"reply and {_RESULT_TOKENS:,} of tool output,\nand that the context grows from "
        f"{rough_count(first_prompt)} to {rough_count(thread[-1].context)} tokens before it starts "
        "again.\nNotes, judges and sub-agents cost extra."
    )
    return DoctorResult("note", "one hour", f"{text}\n{assumed}")


def _per_hour(per_step: list[float]) -> float:
    return fmean(per_step) * _STEPS_AN_HOUR


def _thread(
    task: Task,
    prices: PriceTable | None,
    first_prompt: int,
    full_context: int | None,
    is_cached: bool,
) -> Iterator[Usage]:
    """The usage of each step, until a reset, a compaction or the run's end."""
    reset = task.reset.limits if task.reset.enabled else {}

    def limit(unit: str, *others: float | None) -> float:
        return min(filter(None, [reset.get(unit), *others]), default=math.inf)

    steps = min(
        limit("steps", task.compact.steps, task.budget.steps, _LONGEST_THREAD),
        limit("time", task.budget.time) / _STEP_SECONDS,
    )
    most_context = limit("context", task.compact.context, full_context)
    tokens_left = limit("tokens", task.budget.tokens)
    cost_left = limit("cost", task.budget.cost)
    repeated = 0
    for step in range(math.ceil(steps)):
        context = first_prompt + step * (_REPLY_TOKENS + _RESULT_TOKENS)
        if is_cached:
            usage = Usage(cache_read=repeated, cache_write=context - repeated, output=_REPLY_TOKENS)
        else:
            usage = Usage(input=context, output=_REPLY_TOKENS)
        yield usage
        repeated = context
        tokens_left -= usage.tokens
        cost_left -= prices.cost(usage) if prices else 0
        if context >= most_context or tokens_left <= 0 or cost_left <= 0:
            return
