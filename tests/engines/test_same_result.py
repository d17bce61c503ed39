"""A task with setup, a hidden grader, two resets, an outside agent and a kill, on each engine."""

from dataclasses import dataclass

import pytest

from orchestrator.journal import events as e
from tests.external.rig import HERE, ends
from tests.harness import in_turn, wait_for
from tests.processes import exit_code, spawn

pytestmark = pytest.mark.slow


@dataclass
class Place:
    """Where the task runs. To add one, write a fixture that returns this, and name it below."""

    sandbox: dict
    has_bind_mounts: bool
    client: object  # of the Docker SDK; None for an engine of another kind

    def containers(self, lab):
        ours = {"label": f"orchestrate.folder={lab.folder.path}"}
        return self.client.api.containers(all=True, filters=ours) if self.client else []


@pytest.fixture
def local_docker(docker_client, in_docker):
    return Place(in_docker, True, docker_client)


@pytest.fixture
def docker_over_ssh(ssh, docker_client, in_docker):
    return Place(in_docker, False, docker_client)


@pytest.fixture
def rootful_podman(podman, docker_client, debian_image):
    return Place({"image": podman.load(docker_client, debian_image)}, True, podman.client)


@pytest.fixture
def rootless_podman_streamed(rootless_podman, docker_client, debian_image):
    """The service's user may not enter the run's folder, which `auto` has to find out."""
    image = rootless_podman.load(docker_client, debian_image)
    return Place({"image": image}, False, rootless_podman.client)


@pytest.mark.parametrize(
    "where", ["local_docker", "docker_over_ssh", "rootful_podman", "rootless_podman_streamed"]
)
def test_the_same_task_gives_the_same_result(request, lab, where):
    place = request.getfixturevalue(where)
    lab.serve(
        in_turn(
            "echo 2 > value; score; test -e /grader || echo no grader here",
            "sleep 999 >/dev/null 2>&1 & echo $! > /tmp/job; echo 7 > /opt/factor",
            "echo 5 > value; score; sleep 999",  # the supervisor is killed during this
            "kill -0 $(cat /tmp/job) && cat value /opt/factor",
            "echo 3 > value; score",
            "echo last > file",
        )
    )
    (lab.root / "grader").mkdir()
    (lab.root / "grader" / "grade").write_text("echo $(($(cat value) * $(cat /opt/factor) + 1))")
    agent = "python3 -IS /opt/agent.py messages"
    task = lab.task(
        {"value": "1\n", "agent.py": (HERE / "tiny_agent.py").read_text()},
        sandbox=place.sandbox,
        setup={"command": "mv agent.py /opt; echo 10 > /opt/factor", "network": False},
        score={"command": "sh $GRADER/grade", "direction": "maximize", "hidden": "./grader"},
        agent={"command": agent, "resume": f"{agent} resume"},
        budget={"steps": 6},
    )

    def scores():
        return [(scored.by, scored.value) for scored in lab.events(e.Scored)]

    supervisor = spawn("run", task)
    wait_for(lambda: ("agent", 51) in scores() or not supervisor.is_alive(), timeout=300)
    assert supervisor.is_alive(), (lab.root / "output.txt").read_text()
    supervisor.kill()
    exit_code(supervisor)
    mounts = {mount["Type"] for found in place.containers(lab) for mount in found["Mounts"]}
    assert not place.client or mounts == {"bind" if place.has_bind_mounts else "volume"}
    status = lab.resume()

    assert ends(status) == [("steps", "agent"), ("steps", "agent"), ("budget_steps", "agent")]
    # The grader saw what setup installed, and not what the agent made of it.
    # A request that was not yet answered at the kill is scored once more.
    assert [*dict.fromkeys(value for by, value in scores() if by == "agent")] == [21, 51, 31]
    assert (status["baseline"], status["best"]) == (11, 51)
    assert status["spent"]["tokens"] == lab.provider.billed.tokens
    answers = [seen.last for seen in lab.provider.requests]
    assert any("no grader here" in answer for answer in answers)
    assert any(answer.startswith("5\n7\n") for answer in answers)  # the job outlived the kill
    assert (lab.folder.path / "best" / "value").read_text() == "5\n"
    files = {path.name: path.read_text() for path in lab.workspace.iterdir() if path.is_file()}
    assert files == {"value": "3\n", "file": "last\n"}
    assert not place.containers(lab)
