"""What every kind of sandbox must do. Tests that kill or delete broadly run in containers only."""

import asyncio
from contextlib import suppress
from statistics import quantiles

import pytest

from orchestrator.sandbox.jobs import list_jobs
from orchestrator.support.aio import after, when
from tests.sandbox.conftest import CONTAINERS, ISOLATED, only

TICKER = "while :; do echo . >> {0}; sleep 0.05; done"


async def grows(file, within):
    before = file.stat().st_size
    with suppress(TimeoutError):
        await asyncio.wait_for(until(lambda: file.stat().st_size > before), within)
    return file.stat().st_size > before


async def ticking(file):
    return await grows(file, within=15)


async def comes_to_rest(file):
    for _ in range(30):
        if not await grows(file, within=0.7):
            return True
        await asyncio.sleep(0.1)
    return False


async def start_job(shell):
    await shell.run(f": > job; ({TICKER.format('job')}) &")


async def until(condition):
    async with asyncio.timeout(90):
        while not condition():
            await asyncio.sleep(0.02)


def disk_use(folder):
    with suppress(FileNotFoundError):
        return sum(path.lstat().st_size for path in folder.rglob("*"))
    return disk_use(folder)


async def test_commands_of_every_shape_give_their_output_and_code(shell):
    cases = [
        ("echo out; echo err >&2; exit 7", 7, "out\nerr\n"),
        ("printf 'no newline'", 0, "no newline"),
        ("cat <<'EOF'\n$HOME `x`\n\tEOF\nEOF", 0, "$HOME `x`\n\tEOF\n"),
        ("# only a comment", 0, ""),
        ("  echo 'é 日本'  \\\n  more # trailing", 0, "é 日本 more\n"),
        ("cat; read x; echo $?", 0, "1\n"),
        ("printf '\\033[31mred\\033[0m\\000\\377'", 0, "red\ufffd\ufffd"),
        (f"x='{'a' * 300_000}'; echo ${{#x}}", 0, "300000\n"),
        ("trap 'echo caught' INT; kill -INT $$", 0, "caught\n"),
    ]
    for command, code, text in cases:
        outcome = await shell.run(command)
        assert (outcome.ended, outcome.code, outcome.text) == ("exited", code, text)
    assert (await shell.run("if then 'unclosed")).code == 2
    assert (await shell.run("kill 0")).code == 143
    assert (await shell.run("cat", stdin=b"\x00\xff")).head == b"\x00\xff"


async def test_each_command_starts_fresh_in_the_workspace(yard, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "sk-never-inside-the-sandbox")
    shell = yard.shell(env={"GIVEN": "a b"})
    await shell.run("echo kept > file; cd /; export LOST=1")
    assert (await shell.run('cat file; echo "$LOST|$GIVEN"')).text == "kept\n|a b\n"
    assert (yard.workspace / "file").read_text() == "kept\n"
    assert "sk-never" not in (await shell.run("env")).text


async def test_a_stopped_command_ends_whole_and_keeps_its_output(yard, shell):
    await start_job(shell)
    command = f"echo partial; timeout 60 sh -c '{TICKER.format('child')}'; touch next-line"
    (channel,) = shell._idle
    outcome = await shell.run(command, when((yard.workspace / "child").exists))
    assert (outcome.ended, outcome.code, outcome.text) == ("stopped", None, "partial\n")
    assert shell._idle == [channel]  # it was interrupted, and not given up on
    assert await comes_to_rest(yard.workspace / "child")
    assert not (yard.workspace / "next-line").exists()
    assert await ticking(yard.workspace / "job")


async def test_a_stopped_command_can_clean_up_but_cannot_refuse_to_end(yard, shell):
    tidy = "trap 'rm lock; exit' TERM; touch lock; while :; do sleep 0.05; done"
    stubborn = f"trap '' TERM; until [ -e lock ]; do sleep 0.05; done; {TICKER.format('child')}"
    command = f'sh -c "{tidy}" | sh -c "{stubborn}"; touch next-line'
    await shell.run(command, when((yard.workspace / "child").exists))
    assert await comes_to_rest(yard.workspace / "child")
    assert sorted(path.name for path in yard.workspace.iterdir()) == ["child"]


async def test_a_lost_supervisor_ends_the_command_but_not_the_jobs(yard, shell):
    await start_job(shell)
    await shell.run("sleep 777 &")
    channel = shell._idle[0]
    running = asyncio.create_task(shell.run(TICKER.format("command")))
    await until((yard.workspace / "command").exists)
    channel.close()
    assert (await running).ended == "lost"
    assert await comes_to_rest(yard.workspace / "command")

    successor = yard.shell()
    assert (await successor.run("echo back")).text == "back\n"
    assert await ticking(yard.workspace / "job")
    assert yard.starts == ["created"]
    assert "sleep 777" in [job.command for job in await list_jobs(successor)]


async def test_the_machinery_is_not_listed_among_the_jobs(shell):
    await shell.run("true")
    assert await list_jobs(shell) == []


async def test_frozen_jobs_go_on_after_the_next_start(yard, shell):
    await start_job(shell)
    shell.close()
    shell.runtime.freeze()
    assert await comes_to_rest(yard.workspace / "job")
    await shell.ready()
    assert await ticking(yard.workspace / "job")
    shell.close()
    shell.runtime.remove()
    assert await comes_to_rest(yard.workspace / "job")


async def test_long_output_is_cut_in_the_middle_and_can_be_read_again(shell):
    outcome = await shell.run("seq 1 50000", limit=1000, spill=True)
    assert outcome.text.startswith("1\n2\n")
    assert outcome.text.endswith("49999\n50000\n")
    assert len(outcome.head) + outcome.cut + len(outcome.tail) == 288_894
    assert (await shell.run(f"wc -l < '{outcome.spill}'")).text.strip() == "50000"


async def test_output_that_is_barely_too_long_is_not_cut(shell):
    cuts = [(await shell.run(f"yes | head -c {n}", limit=1000)).cut for n in (1200, 1201)]
    assert cuts == [0, 201]


async def test_a_flood_is_bounded_on_disk_from_a_command_and_from_a_job(yard, shell):
    command = "echo first; yes | head -c 30000000; touch flooded; yes"
    flood = await shell.run(command, when((yard.workspace / "flooded").exists), limit=1000)
    assert flood.text.startswith("first\ny\n")
    assert len(flood.text) < 1100
    await until(lambda: disk_use(yard.io) < 100_000)

    job = "until [ -e go ]; do sleep 0.05; done; head -c 30000000 /dev/zero; touch wrote; sleep 600"
    await shell.run(f"({job}) &")
    shell.close()  # with no supervisor at all
    (yard.workspace / "go").touch()
    await until((yard.workspace / "wrote").exists)
    await until(lambda: disk_use(yard.io) < 100_000)


async def test_a_wipe_leaves_no_command_or_output_to_read(yard, shell):
    await shell.run("echo MARK-1; (sleep 600; true) &  # MARK-2")
    await shell.run("yes MARK-3 | head -n 9999", limit=100, spill=True)
    search = (
        'for f in "$ORCHESTRATE_DIR"/*/* $(grep -ls "$ORCHESTRATE_SANDBOX" /proc/[0-9]*/environ '
        '| sed "s,environ,fd/*,"); do [ -f "$f" ] && grep -ho "MARK-[0-9]" "$f"; done | sort -u'
    )
    assert (await shell.run(search)).text == "MARK-3\n"
    await shell.wipe()
    assert (await shell.run(search)).text == ""
    assert len(list(yard.io.glob("*.bg"))) <= 3


async def test_score_waits_for_its_own_answer_while_another_command_runs(shell):
    mailbox = shell.mailbox
    asking = asyncio.create_task(shell.run("score 'two  words' '$(x)'"))
    (name,) = await mailbox.waiting()
    assert await mailbox.read(name) == "two words $(x)"
    assert (await shell.run("echo meanwhile")).text == "meanwhile\n"
    mailbox.answer(name, False, "it failed")
    assert ((await asking).code, (await asking).text) == (1, "it failed\n")


async def test_a_saved_image_has_what_was_installed_and_no_later_change(yard, shell, tmp_path):
    await shell.run('mkdir -p "$HOME"; echo installed > "$HOME/package"')
    image = shell.runtime.save()
    await shell.run('echo later > "$HOME/package"')
    (tmp_path / "grader").mkdir()
    (tmp_path / "grader" / "key").write_text("answer\n")
    copy = yard.shell("copy", image, grader=tmp_path / "grader")
    assert (await copy.run('cat "$HOME/package" "$GRADER/key"')).text == "installed\nanswer\n"
    copy.close()
    copy.runtime.remove()
    yard.backend.forget(image)
    assert not yard.backend.has(image)


@only(*ISOLATED)
async def test_an_isolated_sandbox_has_no_network_and_no_view_of_the_host(yard, tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "input").write_text("given")
    shell = yard.shell(mounts=[f"{tmp_path}/data:/data", f"{tmp_path}/data:/out:rw"])
    assert "eth" not in (await shell.run("cat /proc/net/dev")).text
    assert (await shell.run("tail -n +2 /proc/net/route")).text == ""
    assert not (await shell.run(f"ls '{tmp_path}'")).ok
    assert (await shell.run("cat /data/input")).text == "given"
    assert not (await shell.run("touch /data/new")).ok
    assert (await shell.run("touch /out/new")).ok
    assert not (await shell.run('echo > "$ORCHESTRATE_DIR/bin/channel"')).ok


@only(*ISOLATED)
async def test_a_killed_sandbox_restarts_with_its_files(yard, shell):
    await shell.run("echo kept > /tmp/file")
    shell.runtime.kill()
    await until(lambda: not any(channel.is_open for channel in shell._idle))
    assert (await shell.run("cat /tmp/file")).text == "kept\n"
    assert yard.starts == ["created", "restarted"]


@only(*CONTAINERS)
@pytest.mark.slow
async def test_the_shell_outlives_what_agents_do_to_their_machine(yard, shell):
    for abuse in [
        "pkill -f python",
        "kill -9 -1",
        "killall -9 sh || pkill -9 sh",
        "killall sleep || pkill sleep",
        "kill -INT 1; kill -9 $PPID",
        "rm -rf /tmp",
        "rm -rf /.orchestrate",
        "mkdir .git; rm -rf /workspace",
    ]:
        await shell.run(abuse)
        assert (await shell.run("echo alive")).text == "alive\n", abuse
    assert yard.starts == ["created"]


@only(*CONTAINERS)
@pytest.mark.slow
async def test_the_shell_outlives_running_out_of_memory(yard):
    shell = yard.shell(memory="64m", cpus=1)
    assert (await shell.run("tail /dev/zero")).code == 137
    assert (await shell.run("echo alive")).text == "alive\n"


@only(*(pytest.param(x, marks=pytest.mark.soak) if x == "streamed" else x for x in CONTAINERS))
@pytest.mark.slow
async def test_running_out_of_processes_costs_one_command_and_no_file(yard):
    shell = yard.shell(pids=64)
    # The hog waits for `go`, so that the command which starts it is sure to succeed.
    hog = "until [ -e go ]; do :; done; while :; do command eval 'sleep 600 &'; done"
    assert (await shell.run(f"echo kept > /file; : > refused; ({hog}) 2>refused &")).ok
    (yard.workspace / "go").touch()
    await until(lambda: "fork" in (yard.workspace / "refused").read_text())

    wide = "cat /file" + " | cat" * 8  # a lone `cat` may find a slot that the hog has yet to take
    assert not (await shell.run(wide, after(5))).ok
    assert (await shell.run(wide)).text == "kept\n"
    assert yard.starts == ["created", "restarted"]


@only("debian")
@pytest.mark.slow
async def test_five_gigabytes_of_output_take_little_disk(shell):
    await shell.ready()
    command = "echo first; head -c 5G /dev/zero; echo; echo last"
    flood, sizes = asyncio.create_task(shell.run(command, limit=100)), []
    while not flood.done():
        sizes += [path.stat().st_size for path in shell.runtime.folder.glob("io/*.out")]
        await asyncio.sleep(0.01)
    assert flood.result().text.startswith("first\n")
    assert flood.result().text.endswith("last\n")
    assert flood.result().cut > 4.5 * 2**30
    assert quantiles(sizes, n=10)[-1] < 500 * 2**20  # the very largest shows only a stall of ours


@only(*CONTAINERS)
async def test_a_container_has_few_capabilities_and_cannot_gain_more(shell):
    status = (await shell.run("cat /proc/self/status")).text
    assert "CapBnd:\t00000000000000fb" in status
    assert "NoNewPrivs:\t1" in status
