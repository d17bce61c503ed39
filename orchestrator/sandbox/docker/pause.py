"""Suspends a container's processes, with signals if the engine has no cgroups to freeze."""

from orchestrator.sandbox.docker.client import Engine

# It lists what it stopped, so that a process which was stopped before stays so afterwards.
_LIST = "/dev/shm/.orchestrate-paused"
# A process may fork while it is being stopped, so this goes on until it finds no new one.
_STOP = f"""
found=1 seen=" 1 $$ "
while [ "$found" ]; do
    found=
    for folder in /proc/[0-9]*; do
        pid=${{folder#/proc/}}
        case $seen in *" $pid "*) continue ;; esac
        seen="$seen$pid " found=1
        read -r line <"$folder/stat" || continue
        case ${{line##*) }} in [TZ]*) ;; *) echo "$pid" >>{_LIST}; kill -STOP "$pid" ;; esac
    done
done"""
_CONTINUE = f'while read -r pid; do kill -CONT "$pid"; done <{_LIST}; rm -f {_LIST}'


def pause(engine: Engine, container: str) -> None:
    if engine.facts.has_cgroups:
        engine.api.pause(container)
    else:
        _run(engine, container, _STOP)


def unpause(engine: Engine, container: str, status: str) -> None:
    """`status` is "paused" or "running". After signals, the engine still says "running"."""
    if status == "paused":
        engine.api.unpause(container)
    elif not engine.facts.has_cgroups:
        _run(engine, container, _CONTINUE)


def _run(engine: Engine, container: str, script: str) -> None:
    engine.api.exec_start(engine.api.exec_create(container, ["sh", "-c", script])["Id"])
