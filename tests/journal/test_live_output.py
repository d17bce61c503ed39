"""The output of a command that is still running is shown, and no secret with it."""

import os
from concurrent.futures import ThreadPoolExecutor

from orchestrator.journal import live_output
from orchestrator.journal.folder import RunFolder
from orchestrator.journal.live_output import LiveOutput
from orchestrator.journal.redaction import Redactor
from tests.fakes import KEY, bash
from tests.harness import in_turn, wait_for

SECRET = "s3cr3t-QWERTY"


def test_a_running_command_s_output_is_masked_as_in_the_journal_and_then_goes(lab):
    (lab.root / ".env").write_text(f"TOKEN={SECRET}\n")
    (lab.root / "key").write_text(KEY)
    lab.serve(
        in_turn(
            bash(
                f'printf "1%%\\r99%%\\r\\n$TOKEN $(cat {lab.root}/key)\\nnext: %.9s" "$TOKEN"; '
                f"until [ -e {lab.root}/go ]; do sleep 0.05; done"
            )
        )
    )

    def look():
        try:
            return wait_for(lambda: live_output.read(lab.folder))
        finally:
            (lab.root / "go").touch()

    with ThreadPoolExecutor() as pool:
        seen = pool.submit(look)
        lab.run(sandbox={"kind": "host", "secrets": ["TOKEN"]}, budget={"steps": 1})
    assert seen.result() == [LiveOutput("lane-1", "99%\n[redacted] [redacted]\nnext:")]
    assert list(lab.folder.live_output.iterdir()) == []


def test_no_cut_at_either_end_shows_a_part_of_a_secret(tmp_path):
    folder = RunFolder(tmp_path)
    data = f"{SECRET} ".encode() * 1000
    for end in range(len(data) - 2 * len(SECRET), len(data)):
        live_output.publish(folder, "lane-1", "a", data[:end], Redactor([SECRET]))
        (output,) = live_output.read(folder)
        assert set(output.text.split()) == {"[redacted]"}


def test_links_and_fifos_are_not_read(tmp_path):
    folder = RunFolder(tmp_path)
    live_output.publish(folder, "lane-1", "a", b"ours", Redactor())
    (tmp_path / "private").write_text("private")
    (folder.live_output / "lane-1.link").symlink_to(tmp_path / "private")
    os.mkfifo(folder.live_output / "lane-1.fifo")
    assert live_output.read(folder) == [LiveOutput("lane-1", "ours")]

    live_output.clear(folder)
    folder.live_output.symlink_to(tmp_path)
    assert live_output.read(folder) == []
