"""Turns what was asked for into a plan: a new one, or the stored one carried on."""

import os
import re
import secrets
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from msgspec.structs import replace
from pydantic import TypeAdapter, ValidationError

from orchestrator.comparison.plan import arms
from orchestrator.comparison.plan.freeze import digests
from orchestrator.comparison.plan.model import (
    FORMAT,
    CompareInvocation,
    ComparisonPlan,
    PlannedTask,
)
from orchestrator.comparison.plan.shared_start import check_can_branch, share_in_words
from orchestrator.comparison.plan.start_points import find_starts
from orchestrator.comparison.plan.sweep import swept_arms
from orchestrator.errors import InputError
from orchestrator.models import chat_models
from orchestrator.settings import Settings
from orchestrator.startup.create import VERSION, checked_name
from orchestrator.support.resources import shipped
from orchestrator.support.text import one_line
from orchestrator.support.units import parse_money, rough_money
from orchestrator.task.load.loader import differences, load_task
from orchestrator.task.schema import Task
from orchestrator.task.sections.compare import Overlay
from orchestrator.task.sections.sandbox.spec import AS_IN_IMAGE
from orchestrator.task.sections.types import MAX_NAME_BYTES, Gpus


@dataclass(frozen=True)
class CompareRequest:
    """The arguments of `compare`."""

    tasks: Sequence[Path]
    settings: Settings
    sets: Sequence[str] = ()
    arms: str | None = None
    sweeps: Sequence[str] = ()
    repeats: int | None = None
    starts: Sequence[str] = ()
    name: str | None = None
    seed: int | None = None
    rehearse: bool = False
    jobs: int | None = None
    gpus: Sequence[str] = ()
    max_cost: float | None = None
    cluster: str | None = None
    no_cache: bool = False
    max_repeats: int | None = None
    shared_start: float | None = None
    own_arms: tuple[dict[str, Overlay], str] | None = None  # and their control, for a trial

    @property
    def at_once(self) -> int:
        """How many runs go at once, unless a cluster's workers say otherwise."""
        return self.jobs or len(self.gpus) or 1


def parse_gpus(text: str) -> tuple[str, ...]:
    ids = [part.strip() for part in text.split(",")]
    try:
        TypeAdapter(Gpus).validate_python(ids)
    except ValidationError:
        raise InputError(f"--gpus takes ids, as in 0,1, and {text!r} is not that.") from None
    if len(set(ids)) < len(ids):
        raise InputError("--gpus names a device twice. Each serves one run at a time.")
    return tuple(ids)


def parse_cap(text: str) -> float:
    try:
        return parse_money(text)
    except ValueError as error:
        raise InputError(f"--max-cost: {error}.") from None


def wanted_plan(request: CompareRequest) -> ComparisonPlan:
    """Before its starts are found and its files frozen. Raises InputError."""
    sandbox = request.settings.sandbox
    tasks = [load_task(path, request.sets, default_sandbox=sandbox) for path in request.tasks]
    section = arms.shared_section(tasks)
    if request.sweeps and request.arms is not None:
        raise InputError(
            "--sweep makes the arms, so it cannot go with --arms. To vary the strategy too, add "
            "--sweep strategy=A,B."
        )
    swept = swept_arms(section, request.sweeps) if request.sweeps else None
    overlays, control = request.own_arms or (
        (swept.overlays, swept.control) if swept else arms.chosen(section, request.arms)
    )
    planned_tasks: list[PlannedTask] = []
    for path, task in zip(request.tasks, tasks, strict=True):
        if any(planned_task.name == task.name for planned_task in planned_tasks):
            raise InputError(f"Two tasks are called {task.name}. Give {path} a `name` of its own.")
        resolved = arms.resolve(path, request.sets, overlays, sandbox)
        dumps = {arm: each.dump() for arm, each in resolved.items()}
        planned_tasks.append(PlannedTask(task.name, dumps, shared_start=request.shared_start))
        if request.shared_start:
            for arm, each in resolved.items():
                check_can_branch(arm, each, request.shared_start)
        _check_flags(request, task)
    usual = f"{tasks[0].name}-compare{'-rehearsal' if request.rehearse else ''}"
    max_repeats = None if request.repeats else request.max_repeats or section.max_repeats
    repeats = request.repeats or max_repeats or section.repeats
    return ComparisonPlan(
        format=FORMAT,
        name=checked_name(usual if request.name is None else request.name),
        rehearsal=request.rehearse,
        seed=secrets.randbelow(10**6) if request.seed is None else request.seed,
        arms=tuple(overlays),
        control=control,
        leases_gpus=bool(request.gpus),
        tasks=tuple(planned_tasks),
        invocations=(
            CompareInvocation(datetime.now(UTC), repeats, VERSION, digests(shipped("prompts"))),
        ),
        method="ranks",
        sweep=swept.settings if swept else {},
        stops_early=max_repeats is not None,
    )


def _check_flags(request: CompareRequest, task: Task) -> None:
    cap = request.max_cost
    if request.repeats and request.max_repeats:
        raise InputError(
            "--repeats makes exactly that many, and --max-repeats stops once the answer is clear. "
            "Keep one of the two."
        )
    if request.gpus and task.sandbox.capabilities.in_cluster:
        raise InputError("The cluster chooses the GPUs. Drop --gpus, and --set sandbox.gpus=1.")
    if request.gpus and not task.sandbox.capabilities.gpus:
        raise InputError(f"A {task.sandbox.kind} sandbox cannot apply --gpus. Use another kind.")
    if request.gpus and not request.cluster and (request.jobs or 0) > len(request.gpus):
        raise InputError(
            f"--jobs {request.jobs} needs as many --gpus, since each run has its own. Lower --jobs."
        )
    if cap is not None and not task.budget.cost:
        raise InputError(
            "--max-cost needs budget.cost, so that a run starts only if it can be paid for in "
            "full. Add it to the task, or --set budget.cost=AMOUNT."
        )
    if cap is not None and cap < (task.budget.cost or 0):
        raise InputError(
            f"--max-cost cannot pay for one run of {task.name}, which may take "
            f"{rough_money(task.budget.cost)}. Raise it, or lower budget.cost."
        )


def new_plan(wanted: ComparisonPlan, request: CompareRequest) -> ComparisonPlan:
    """With its starts, and checked for what would spoil it. Raises InputError."""
    starts = find_starts(request.starts, wanted.tasks, request.settings.runs_dir, request.rehearse)
    tasks = tuple(replace(each, starts=(*starts[each.name],)) for each in wanted.tasks)
    specs = (spec for each in tasks for arm in each.arms for spec in each.task(arm).models)
    plan = replace(wanted, tasks=tasks, chat_models=() if wanted.rehearsal else chat_models(specs))
    # Some file systems take no notice of case.
    names = Counter(planned_run.run.casefold() for planned_run in plan.planned_runs())
    for name, count in names.items():
        if count > 1 or len(name.encode()) > MAX_NAME_BYTES - 3 or name[0] in ".-":
            raise InputError(f"{name} cannot name one run's folder. Rename that arm or task.")
    return plan


def resumed_plan(
    stored: ComparisonPlan, wanted: ComparisonPlan, request: CompareRequest
) -> ComparisonPlan:
    """The stored plan, with any repeats added. None are ever taken away. Raises InputError."""
    if change := next(_changes(stored, wanted, request), None):
        raise InputError(
            f"{stored.name} was begun with {change}. Its terms are fixed, so that all its runs "
            "stay comparable. Go back to them, or start a new comparison with --name."
        )
    last = stored.invocations[-1]
    now = wanted.invocations[-1]
    now = replace(
        now, repeats=last.repeats if stored.stops_early else max(now.repeats, last.repeats)
    )
    is_same = replace(now, time=last.time) == last
    return stored if is_same else replace(stored, invocations=(*stored.invocations, now))


def _changes(
    stored: ComparisonPlan, wanted: ComparisonPlan, request: CompareRequest
) -> Iterator[str]:
    if stored.rehearsal != wanted.rehearsal:
        yield "--rehearse" if stored.rehearsal else "no --rehearse"
    if stored.leases_gpus != wanted.leases_gpus:
        yield "--gpus" if stored.leases_gpus else "no --gpus"
    yield from _changes_of_design(stored, wanted, request)
    if request.seed not in (None, stored.seed):
        yield f"--seed {stored.seed}"
    if (stored.challengers, stored.control) != (wanted.challengers, wanted.control):
        yield f"the arms {', '.join(stored.challengers)} and the control {stored.control}"
    names = [planned_task.name for planned_task in stored.tasks]
    if set(names) != {planned_task.name for planned_task in wanted.tasks}:
        yield f"the tasks {', '.join(names)}"
    starts = sorted(
        {start.written for planned_task in stored.tasks for start in planned_task.starts}
    )
    if starts != sorted(request.starts):
        yield " ".join(f"--from {start}" for start in starts) or "no --from"
    for planned_task in stored.tasks:
        for arm in stored.arms:
            now = wanted.task_named(planned_task.name).task(arm)
            begun = planned_task.task(arm)
            now = now.but(snapshots=now.snapshots.as_begun(begun.snapshots))
            for key, (old, new) in differences(begun, now).items():
                if not (_has_moved(key, old, new) or _is_new_default(key, old, new)):
                    then = "unset" if old is None else one_line(str(old))
                    yield f"another {key} for {arm} in {planned_task.name} ({then})"


def _is_new_default(key: str, old: object, new: object) -> bool:
    """Earlier releases ran no Harbor task's entrypoint, and their comparisons go on without."""
    return key.endswith("sandbox.entrypoint") and old is None and new == [AS_IN_IMAGE]


def _changes_of_design(
    stored: ComparisonPlan, wanted: ComparisonPlan, request: CompareRequest
) -> Iterator[str]:
    if stored.stops_early:  # its boundary, and so every look that it has had, depends on the cap
        if request.repeats or (wanted.stops_early and wanted.repeats != stored.repeats):
            yield f"--max-repeats {stored.repeats}"
    elif wanted.stops_early:
        yield f"--repeats {stored.repeats}, and no --max-repeats"
    if stored.shared_start != wanted.shared_start:
        share = stored.shared_start
        yield f"--shared-start {share_in_words(share)}" if share else "no --shared-start"


def _has_moved(key: str, old: object, new: object) -> bool:
    """Runs use a frozen copy of these paths, so the project's folder may move."""
    if key == "skills" and isinstance(old, list) and isinstance(new, list):
        pairs = zip(old, new, strict=False)
        return len(old) == len(new) and all(a == b or not os.path.exists(a) for a, b in pairs)
    is_frozen = re.fullmatch(
        r"workspace\.source|note\.initial|lessons\.store|prompts\..*|.*\.(hidden|build)", key
    )
    return bool(is_frozen and new and str(old).startswith("/") and not os.path.exists(str(old)))
