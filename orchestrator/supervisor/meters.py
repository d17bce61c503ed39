"""Connects a run to its models, each behind a meter."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass

from orchestrator import models
from orchestrator.journal import events as e
from orchestrator.journal.state.run import RunState
from orchestrator.journal.writer import Journal
from orchestrator.meter.admission import Prices
from orchestrator.meter.meter import Meter
from orchestrator.meter.sizes import Sizes
from orchestrator.models.base import Clearing, Model
from orchestrator.models.stubs import NoKeyModel, ZeroPrices
from orchestrator.startup import preflight
from orchestrator.startup.rehearsal import stand_in
from orchestrator.support.aio import in_thread
from orchestrator.task.sections.model import ModelSpec

_JUDGE_REPLY = 8000  # tokens


@dataclass(frozen=True)
class Meters:
    """One for the agent's model and one for the judge's. They may be the same."""

    agent: Meter
    judge: Meter


@asynccontextmanager
async def open_meters(journal: Journal) -> AsyncIterator[Meters]:
    """A bad key fails here, before a long setup."""
    state = journal.state
    async with AsyncExitStack() as stack:
        model, prices = await in_thread(_connect, state, state.task.model)
        stack.push_async_callback(model.close)
        agent = judge = Meter(journal, model, prices)
        agent.settle_lost_requests()
        await _check(journal, model, priced=prices is not None)
        if spec := state.task.judge.model:
            model, prices = await in_thread(_connect, state, spec)
            stack.push_async_callback(model.close)
            limits = await model.limits()
            reply = min(spec.max_tokens or _JUDGE_REPLY, limits.max_output or 10**9)
            judge = Meter(journal, model, prices, Sizes(limits.context_window, reply, 0, 0))
        yield Meters(agent, judge)


async def _check(journal: Journal, model: Model, priced: bool) -> None:
    state = journal.state
    limits = await model.limits()
    name = state.task.model.name
    known = state.model
    known = known if known and known.name == name else None
    window = limits.context_window or (known.context_window if known else None)
    journal.append(e.ModelChecked(name, window, limits.max_output, priced))
    if not (window or known or state.created.rehearsal):
        journal.append(e.Warned(preflight.UNKNOWN_WINDOW))


def _connect(state: RunState, spec: ModelSpec) -> tuple[Model, Prices | None]:
    task = state.task
    compact = state.task.compact
    if state.created.rehearsal:
        return stand_in(state), ZeroPrices()
    if spec is task.model and preflight.does_without_key(task):
        return NoKeyModel(spec.name), preflight.prices(task, spec)
    clears = spec is task.model and models.server_clears(task)
    clearing = Clearing(compact.context or 0, compact.keep) if clears else None
    long_pauses = preflight.has_long_pauses(task)
    model = models.connect(state.as_begun(spec), long_pauses=long_pauses, clearing=clearing)
    return model, preflight.prices(task, spec)
