"""A streamed sandbox when its link drops, and when two sandboxes share a workspace."""

import asyncio
from dataclasses import replace

import pytest

from orchestrator.agents.external import process
from orchestrator.agents.external.process import Invocation, Process
from orchestrator.journal.folder import RunFolder
from orchestrator.sandbox.base import SandboxDown, SandboxHooks
from orchestrator.snapshots.snapshots import Snapshots
from tests.sandbox.conftest import only

pytestmark = [pytest.mark.slow, only("streamed")]


def drop_link(shell):
    shell.close()
    shell.runtime.link.close()


async def test_a_lent_grader_outlasts_a_lost_link_and_goes_without_one(shell, tmp_path):
    (tmp_path / "grader").mkdir()
    (tmp_path / "grader/answer").write_text("42")
    async with shell.lend_folder(tmp_path / "grader") as path:
        drop_link(shell)
        assert (await shell.run(f"cat {path}/answer")).text == "42"
        drop_link(shell)
    assert (await shell.run(f"[ ! -e {path} ]")).ok


async def test_a_request_whose_answer_was_lost_is_not_served_again(shell):
    await shell.run("(score; score) > answers 2>&1 &")
    [first] = await shell.mailbox.waiting()
    drop_link(shell)
    shell.mailbox.answer(first, True, "Score: 7")
    await shell.ready()
    assert first not in await shell.mailbox.waiting()
    assert (await shell.run("cat answers")).text == "Score: 7\n"


async def test_an_external_agent_is_stopped_without_waiting_for_the_link(yard, monkeypatch):
    async def patiently(attempt):
        while True:
            try:
                return await attempt()
            except SandboxDown:
                await asyncio.sleep(0.05)

    def fail():
        raise SandboxDown("The link is down.")

    config = yard.shell().config
    sandbox = yard.backend.sandbox(config, SandboxHooks(retry=patiently))
    monkeypatch.setattr(sandbox.runtime, "reach_sidecar", fail)
    monkeypatch.setattr(process, "_TIME_TO_END", 0.1)
    agent = Process(sandbox, Invocation("true"))
    await agent.stop()
    assert agent.ended.result().ended == "lost"


@pytest.mark.parametrize("reader", ["the setup's cache", "a lane that never started"])
async def test_what_a_setup_made_is_kept_though_snapshots_exclude_it(yard, tmp_path, reader):
    lane = yard.shell()
    config = replace(lane.config, name="setup", resident=False, exclude=["venv"])
    setup = yard.backend.sandbox(config)
    yard.shells.append(setup)
    await setup.run("mkdir venv; echo made > venv/tool")
    await setup.remove()
    if reader == "the setup's cache":
        await setup.snapshot(Snapshots(RunFolder(tmp_path)))
    else:
        await lane.remove()
    assert (yard.host_workspace / "venv/tool").read_text() == "made\n"
    ours = {"label": f"orchestrate.folder={tmp_path}"}
    assert yard.backend.client.api.containers(all=True, filters=ours) == []


async def test_the_copy_is_not_written_while_a_snapshot_reads_it(shell, tmp_path, monkeypatch):
    snapshots = Snapshots(RunFolder(tmp_path))
    take = snapshots.take
    order = []

    async def note_take(read):
        tree = await take(read)
        order.append("taken")
        return tree

    monkeypatch.setattr(snapshots, "take", note_take)
    monkeypatch.setattr(shell.runtime, "pull", lambda exclude: order.append("pull") or [])
    await shell.ready()
    await asyncio.gather(shell.snapshot(snapshots), shell.snapshot(snapshots))
    assert order == ["pull", "taken"] * 2
