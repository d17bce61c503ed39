"""Connects a run to its models, each behind a meter."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from orchestrator import models
from orchestrator.journal import events as e
from orchestrator.meter.admission import Prices
from orchestrator.meter.meter import Meter
from orchestrator.meter.sizes import Sizes
from orchestrator.models.base import Clearing, Model
from orchestrator.models.stubs import NoKeyModel, ZeroPrices
from orchestrator.startup import preflight
from orchestrator.startup.rehearsal import stand_in
from orchestrator.supervisor.context import RunContext
from orchestrator.support.aio import in_thread
from orchestrator.task.sections.model import ModelSpec

_JUDGE_REPLY = 8000  # tokens


@asynccontextmanager
async def metered(run: RunContext) -> AsyncIterator[None]:
    """Give the run its meters. A bad key fails here, before a long setup."""
    async with AsyncExitStack() as stack:
        model, prices = await in_thread(_connect, run, run.task.model)
        stack.push_async_callback(model.close)
        run.meter = run.judge = Meter(run.journal, model, prices)
        run.meter.settle_lost_requests()
        await _check(run, model, priced=prices is not None)
        if spec := run.task.judge.model:
            model, prices = await in_thread(_connect, run, spec)
            stack.push_async_callback(model.close)
            limits = await model.limits()
            reply = min(spec.max_tokens or _JUDGE_REPLY, limits.max_output or 10**9)
            run.judge = Meter(run.journal, model, prices, Sizes(limits.context_window, reply, 0, 0))
        yield


async def _check(run: RunContext, model: Model, priced: bool) -> None:
    limits = await model.limits()
    name = run.task.model.name
    known = run.state.model
    known = known if known and known.name == name else None
    window = limits.context_window or (known.context_window if known else None)
    run.journal.append(e.ModelChecked(name, window, limits.max_output, priced))
    if not (window or known or run.state.created.rehearsal):
        run.journal.append(e.Warned(preflight.UNKNOWN_WINDOW))


def _connect(run: RunContext, spec: ModelSpec) -> tuple[Model, Prices | None]:
    task = run.task
    state = run.state
    compact = run.task.compact
    if state.created.rehearsal:
        return stand_in(state), ZeroPrices()
    if spec is task.model and preflight.does_without_key(task):
        return NoKeyModel(spec.name), preflight.prices(task, spec)
    clears = spec is task.model and models.server_clears(task)
    clearing = Clearing(compact.context or 0, compact.keep) if clears else None
    model = models.connect(spec, long_pauses=preflight.has_long_pauses(task), clearing=clearing)
    return model, preflight.prices(task, spec)
