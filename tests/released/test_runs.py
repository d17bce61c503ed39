"""Runs as the release left them. Most steps wrote a number into `value`, which is the score."""

import csv
import hashlib
import json
import os
import signal
import socket

import pytest

from tests.harness import in_turn, wait_for
from tests.released.archives import as_far_as, moved, printed, same_status, then, unpack
from tests.released.observed import distant_cron


def outcome(status):
    return status["state"], status["reason"], status["spent"]["steps"], status["best"]


def unmarked(data):
    """Without cache marks, which move from one request to the next."""
    if isinstance(data, dict):
        return {key: unmarked(value) for key, value in data.items() if key != "cache_control"}
    return [unmarked(item) for item in data] if isinstance(data, list) else data


def rows(file):
    with file.open() as lines:
        return list(csv.DictReader(lines))


@pytest.mark.parametrize("name", ["paused", "paused-openai"])
def test_a_paused_thread_goes_on_with_the_prompt_and_tools_that_it_began_with(lab, name):
    """Ctrl-C came in the second instance, during `echo once >> count; ...; sleep 600`."""
    unpack(lab, name)
    before = same_status(lab)
    assert outcome(before) == ("interrupted", "signal", 5, 5)

    provider = lab.serve(in_turn("echo 9 > value"))
    after = lab.resume()
    assert outcome(after) == ("finished", "budget_steps", 7, 9)
    assert after["instances"][0] == before["instances"][0]
    assert (lab.workspace / "count").read_text() == "once\n"

    old = unmarked(then(lab, "request"))
    step, note = (unmarked(seen.body) for seen in provider.requests[:2])
    for new in (step, note):
        assert new.get("system") == old.get("system")  # OpenAI's is the first message
        assert new["tools"] == old["tools"]
        assert new["messages"][: len(old["messages"])] == old["messages"]
    assert provider.requests[0].turn == 2


def pause_a_container(lab, client, image):
    """As the release left it: its keeper, the sweeper of a channel that has ended, and a job."""
    old = moved(lab, then(lab, "container"))
    journal = lab.folder.path / "journal.jsonl"
    journal.write_text(journal.read_text().replace(old["config"]["Image"], image))

    # The release named a container for the run's id and the place of its folder.
    old_key = old["config"]["Labels"]["orchestrate.key"]
    place = hashlib.sha256(os.fsencode(lab.folder.path)).hexdigest()[:6]
    made = json.loads(json.dumps(old).replace(old_key, f"{old_key[:-6]}{place}"))
    config = made["config"] | {"Image": image}
    container = client.containers.get(
        client.api.create_container_from_config(config, made["name"])["Id"]
    )
    container.start()

    io = lab.folder.path / ".state" / "sandboxes" / "lane-1" / "io"
    (io / "job.in").touch()
    (io / "job.sh").write_text(made["job"])
    channel = client.api.exec_create(
        container.id, made["channel"], stdin=True, environment=made["variables"]
    )
    stream = client.api.exec_start(channel, socket=True)
    with socket.socket(fileno=os.dup(stream.fileno())) as pipe:
        pipe.settimeout(60)
        pipe.sendall(b"run job\n")
        with pipe.makefile("rb") as answers:
            answers.read(8)  # Docker's frame
            assert answers.readline() == b"run 0\n"
        pipe.shutdown(socket.SHUT_WR)
    stream._response.close()
    wait_for(lambda: not client.api.exec_inspect(channel)["Running"])
    container.pause()
    return container


@pytest.mark.slow
def test_a_paused_container_goes_on_with_its_job(lab, docker_client, debian_image):
    """The job is `sleep 4242`, with its pid in /tmp/job."""
    unpack(lab, "docker")
    container = pause_a_container(lab, docker_client, docker_client.images.get(debian_image).id)
    try:
        same_status(lab)
        look = "xargs -0 < /proc/$(cat /tmp/job)/cmdline > job; echo 9 > value; score nine > told"
        lab.serve(in_turn(look))
        after = lab.resume()
    finally:
        left = docker_client.containers.list(all=True, filters={"id": container.id})
        for found in left:
            found.remove(force=True)
    assert outcome(after) == ("finished", "budget_steps", 3, 9)
    assert (lab.workspace / "job").read_text() == "sleep 4242\n"
    assert "9" in (lab.workspace / "told").read_text()
    assert left == []

    note = after["instances"][0]["note"]
    assert "sleep 4242" in note
    for machinery in ("sleep 99999", "sleep 1", "trap", ".orchestrate", "subshell"):
        assert machinery not in note


@pytest.mark.slow
def test_a_finished_run_is_reported_and_diagnosed_as_it_was(lab):
    unpack(lab, "finished")
    status = same_status(lab)
    assert outcome(status) == ("finished", "budget_steps", 4, 7)
    assert status["confirmed"] == 7
    assert printed(lab, "list") == [status]

    old = then(lab, "diagnose")
    for instance in old["instances"]:
        instance["not_measured"] = {}  # the reasons are prose
    assert as_far_as(old, printed(lab, "diagnose", "run")) == old

    lab.cli("report", "run")
    page = (lab.folder.path / "report.html").read_text()
    assert all(text in page for text in ("try-3", "try-7", "Tried things."))


def test_a_finished_run_is_exported_as_it_was(lab):
    unpack(lab, "finished")
    lab.cli("export", "run", "--folder", "best", "--patch", "best.patch", "--csv", "csv")
    lab.cli("export", "run", "--folder", "latest", "--latest", "--atif", "atif")
    assert (lab.root / "best" / "value").read_text() == "7\n"
    assert (lab.root / "latest" / "value").read_text() == "5\n"
    assert "score try-7" in "".join(x.read_text() for x in (lab.root / "atif").glob("*.json"))

    patch = (lab.root / "then" / "best.patch").read_text()
    assert (lab.root / "best.patch").read_text().endswith(patch[patch.index("diff --git") :])
    for name in ("attempts.csv", "steps.csv"):
        old = rows(lab.root / "then" / "csv" / name)
        assert as_far_as(old, rows(lab.root / "csv" / name)) == old


def test_a_finished_run_goes_on_with_more_budget(lab):
    unpack(lab, "finished")
    before = lab.status()
    provider = lab.serve(in_turn("echo $(($(cat value) + 6)) > value"))
    lab.cli("resume", "run", "--set", "budget.steps=5")
    after = lab.status()
    assert outcome(after) == ("finished", "budget_steps", 5, 11)
    assert after["confirmed"] == 11
    assert after["instances"][:2] == before["instances"]
    assert before["instances"][1]["note"].strip() in provider.requests[0].first
    assert "Be kind." in provider.requests[0].system
    assert (lab.folder.path / "best" / "value").read_text() == "11\n"
    assert sorted(os.listdir(lab.folder.path / "notes")) == ["001.md", "002.md", "003.md"]


def test_a_stalled_run_opens_and_resumes(lab):
    unpack(lab, "stalled")
    before = same_status(lab)
    assert outcome(before) == ("stopped", "stalled", 9, 2)

    lab.serve(in_turn("echo 9 > value"))
    after = lab.resume()
    assert outcome(after) == ("finished", "budget_steps", 12, 9)
    assert after["instances"][:4] == before["instances"]


@pytest.mark.slow
def test_a_scheduler_carries_on_the_night_that_was_interrupted_and_no_other(lab):
    """A night has three steps. `over` had them all, and `run` was interrupted in its second."""
    unpack(lab, "schedule")
    assert outcome(same_status(lab)) == ("interrupted", "signal", 2, 2)
    assert outcome(lab.status("over")) == ("stopped", "night_budget", 3, 4)
    untouched = [lab.runs / "over" / "journal.jsonl", lab.runs / ".schedule" / "over.json"]
    before = [file.read_text() for file in untouched]

    lab.serve(in_turn("echo 9 > value"))
    # No start is due, so only the ledger can set anything going. `over` would go first.
    flags = ["--set", f"schedule.cron={distant_cron()}", "--jobs", "1"]
    scheduler = lab.start("schedule", "over.yaml", "task.yaml", *flags)
    wait_for(lambda: lab.status()["state"] == "stopped")
    scheduler.send_signal(signal.SIGINT)
    assert scheduler.wait(60) == 130
    assert outcome(lab.status()) == ("stopped", "night_budget", 3, 9)
    assert len(lab.status()["instances"]) == 1
    assert [file.read_text() for file in untouched] == before


@pytest.mark.slow
def test_an_interrupted_comparison_is_completed_by_the_same_command(lab):
    """Ctrl-C came in the last step of its last run, whose arm has a prompt of its own."""
    unpack(lab, "comparison")
    plan = lab.runs / "trial" / "comparison.json"
    plan.write_text(json.dumps(moved(lab, json.loads(plan.read_text()))))
    counted = [run for run in then(lab, "results")["runs"] if run["counted"]]
    assert len(counted) == 3

    lab.serve()
    data = printed(lab, "compare", "task.yaml", "--name", "trial", "--seed", "1")
    runs = {run["run"]: run for run in data["runs"]}
    assert data["complete"]
    assert as_far_as(counted, [runs[run["run"]] for run in counted]) == counted
    assert (runs["mine-2"]["best"], runs["mine-2"]["steps"]) == (8, 2)
