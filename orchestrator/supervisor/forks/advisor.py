"""`fork.advisor`: a fresh model reads the best solution and the attempts, and directs each lane."""

from msgspec.structs import replace

from orchestrator.journal import events as e
from orchestrator.journal.describe import describe_attempt
from orchestrator.journal.state.run import RunState
from orchestrator.snapshots.snapshots import Snapshots
from orchestrator.snapshots.store import Store
from orchestrator.snapshots.trees import changes
from orchestrator.supervisor.judge import Judge, answer_to
from orchestrator.supervisor.lane.sandbox import LaneSandbox
from orchestrator.support.text import clip, one_line, printable
from orchestrator.support.units import format_score

_SOLUTION = 24_000  # bytes
_FILES = 12
_LEDGER = 60  # attempts of each kind


async def direct(
    leader: LaneSandbox, judge: Judge, snapshots: Snapshots, branches: list[e.Branch]
) -> list[e.Branch]:
    """The branches with their directions. One for which no advice came has none."""
    state = leader.log.run_state
    assert state.task.score
    leader.log.record(e.Busy("asking the advisor"))
    earlier = state.rounds[-1].branches if state.rounds else ()
    reached = [state.lanes[branch.lane].best for branch in earlier]
    attempts = [attempt for attempt in state.comparable_attempts if attempt.by != "baseline"]
    said = await judge.ask(
        "advisor",
        lanes=len(branches),
        direction=state.task.score.direction,
        best=format_score(state.best_of_all.value if state.best_of_all else None),
        solution=await snapshots.use(lambda store: _solution(store, state)),
        measured=[describe_attempt(a) for a in attempts if not a.error][-_LEDGER:],
        broken=[describe_attempt(a) for a in attempts if a.error][-_LEDGER:],
        earlier=[
            f"{branch.direction or 'No direction.'} ({format_score(best.value if best else None)})"
            for branch, best in zip(earlier, reached, strict=True)
        ],
    )
    directed = []
    for index, branch in enumerate(branches):
        direction = one_line(answer_to(f"WORKER {index + 1}", said) or "", 600)
        if direction.upper().rstrip(".") != "CONTINUE":
            directed.append(replace(branch, direction=direction or None))
        elif earlier and (best := reached[index]):
            before = earlier[index]
            tree = await leader.with_first_history(state.lanes[before.lane].best_tree)
            own = {"tree": tree, "score": best.seq}
            directed.append(replace(branch, parent=before.lane, direction=before.direction, **own))
        else:
            directed.append(branch)
    return directed


def _solution(store: Store, state: RunState) -> str:
    """The best's files: those that the agents changed first, and then the smallest."""
    start = state.snapshots[0].tree
    best = state.best_of_all.tree if state.best_of_all else start
    store.begin()
    nothing = store.add_listing({}).hex()
    changed = {path for path, _, _ in changes(store, start, best)}
    files = [
        (path not in changed, (file := store.file(entry.ref)).stat().st_size, path, file)
        for path, _, entry in changes(store, nothing, best)
        if entry and entry.is_file and not any(part[0] == "." for part in path.split("/"))
    ]
    texts = []
    for _, _, path, file in sorted(files)[:_FILES]:
        with file.open("rb") as source:
            if b"\0" not in (data := source.read(_SOLUTION)):
                texts.append(f"--- {path}\n{printable(data.decode(errors='replace'))}")
    return "\n".join(clip(text, _SOLUTION // len(texts)) for text in texts)
