"""A secret, an allow-list, a cached setup and a rewritten checkpoint, together through kills."""

import json

import pytest

from orchestrator.journal import events as e
from tests.fakes import bash
from tests.harness import SCORE, VALUE, wait_for, working
from tests.network.rig import fetch

SECRET = "s3cr3t-for-the-data"
MB = 1 << 20


@pytest.mark.slow
def test_a_training_run_survives_kills_with_its_secret_in_nothing_of_ours(
    lab, site, in_docker, docker_client
):
    (lab.root / ".env").write_text(f"TOKEN={SECRET}\n")
    url = f"http://{site.listed}/hello"
    train = (
        f'echo "token $TOKEN"; {fetch(url + "?$TOKEN")}; cat /data; '
        f"head -c {20 * MB} /dev/urandom > checkpoint; echo $(($(cat value) + 1)) > value; score"
    )
    lab.serve(working(lambda seen: bash(train)))
    task = lab.task(
        VALUE,
        sandbox=in_docker | {"secrets": ["TOKEN"], "network": [site.listed]},
        setup={
            "command": f"echo $TOKEN; {fetch(url + '?setup')} > /data",
            "network": [site.listed],
            "cache": [],
        },
        snapshots={"max_size": "70m"},
        score=SCORE | {"editable": ["value", "checkpoint"]},
        reset={"steps": 1},
        budget={"steps": 7},
    )
    lab.cli("run", task, "--rehearse")
    command = ("run", task)
    for event, count in [(e.CallStarted, 2), (e.Scored, 4), (e.NoteWritten, 5)]:
        process = lab.start(*command)
        wait_for(lambda event=event, count=count: len(lab.events(event)) >= count)
        process.kill()
        process.wait()
        command = ("resume", "run")
    lab.cli(*command)

    status = lab.status()
    assert (status["reason"], len(status["instances"])) == ("budget_steps", 7)
    assert status["best"] == int((lab.folder.best / "value").read_text()) >= 5
    assert (lab.folder.best / "checkpoint").stat().st_size == 20 * MB
    assert status["disk"]["snapshots"] <= 70 * MB
    assert site.paths.count("/hello?setup") == 1
    assert f"/hello?{SECRET}" in site.paths
    assert lab.events(e.CallAnswered)[-1].result.text.startswith("token [redacted]\nhello\nhello\n")

    files = [path for path in lab.runs.rglob("*") if path.is_file()]
    assert not [path for path in files if SECRET.encode() in path.read_bytes()]
    assert not any(SECRET in seen.raw for seen in lab.provider.requests)
    ours = {"label": f"orchestrate.folder={lab.folder.path}"}
    (image,) = docker_client.images.list(filters=ours, name="orchestrate-saved")[:1]
    assert SECRET not in json.dumps([image.attrs, image.history()])
    search = ["sh", "-c", f"grep -rlF {SECRET} /data /etc /root /tmp /var/tmp; ls /data"]
    found = docker_client.containers.run(image, entrypoint=search, remove=True, network_mode="none")
    assert found == b"/data\n"
