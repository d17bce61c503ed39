"""A sandbox is given secrets without writing them down, and masks them in what it returns."""

import hashlib
import json
from urllib.parse import quote

import pytest

from orchestrator.journal.redaction import REDACTED, Redactor, spellings
from orchestrator.sandbox.common import output
from orchestrator.sandbox.common.access import LocalFolder
from orchestrator.sandbox.common.command import CommandFiles
from tests.sandbox.conftest import only
from tests.sandbox.test_conformance import until

TOKEN = "QWERTY-UIOP-ASDFGH-JKLZ"  # no character of it is in the text around it
AWKWARD = 'it\'s "$(touch ran)" `x` \\n %s é\n  second line of the same secret\n'


async def test_a_secret_arrives_as_it_is_and_is_in_no_file(yard):
    values = {"TOKEN": TOKEN, "AWKWARD": AWKWARD, "OTHERS": "not-for-this-sandbox"}
    shell = yard.shell(secrets=["TOKEN", "AWKWARD"], values=values)
    result = await shell.run('printf %s "$AWKWARD" | sha256sum; echo "$TOKEN,$OTHERS,$AWKWARD"; ls')
    digest = hashlib.sha256(AWKWARD.encode()).hexdigest()
    assert result.text == f"{digest}  -\n{REDACTED},,{REDACTED}\n"
    async with shell.stream('echo "$TOKEN" >&2; echo "${#TOKEN}"; cat') as stream:
        assert await stream.read() == b"%d\n" % len(TOKEN)
        await until(lambda: stream.errors)
        assert stream.errors == REDACTED
    spilled = await shell.run('yes "$TOKEN" | head -n 999', limit=100, spill=True)
    assert (await shell.run(f"sort -u '{spilled.spill}'", masked=False)).text == f"{REDACTED}\n"
    files = [path for path in [*yard.folder.rglob("*"), *yard.io.iterdir()] if path.is_file()]
    assert [path for path in files if TOKEN.encode() in path.read_bytes()] == []


@only("bubblewrap", "busybox")
async def test_a_sandbox_that_is_still_running_gets_the_new_value(yard):
    first = yard.shell(secrets=["TOKEN"], values={"TOKEN": TOKEN})
    await first.ready()
    first.close()
    again = yard.shell(secrets=["TOKEN"], values={"TOKEN": TOKEN * 2})
    assert (await again.run('echo "${#TOKEN}"')).text == f"{2 * len(TOKEN)}\n"
    assert yard.starts == ["created"]


@pytest.mark.parametrize("is_trimmed", [False, True])
async def test_no_part_of_a_secret_is_left_wherever_the_output_is_cut(
    tmp_path, monkeypatch, is_trimmed
):
    monkeypatch.setattr(output, "LARGEST_FILE", 100)
    for shift in range(70):
        folder = LocalFolder(tmp_path)
        file = CommandFiles(folder, 100, Redactor([TOKEN]))
        await file.create("", b"", shared=False)
        with (tmp_path / "io" / f"{file.name}.out").open("ab", buffering=0) as command:
            command.write(f"{'.' * shift}{TOKEN}{'.' * 200}{TOKEN[:9]}".encode())
            if is_trimmed:
                folder.trim()
            command.write(f"{TOKEN[9:]}{'.' * shift}".encode())
        head, cut, tail = await file.ends()
        file.destroy()
        kept = (head + tail).decode()
        assert set(kept.replace(REDACTED, "")) == {"."}
        assert len(kept.replace(REDACTED, TOKEN)) + cut == 2 * shift + 2 * len(TOKEN) + 200


def test_a_secret_is_masked_as_json_as_part_of_a_url_and_line_by_line():
    redact = Redactor(spellings([AWKWARD])).redact
    assert redact(json.dumps(AWKWARD)) == f'"{REDACTED}"'
    assert redact(f"?key={quote(AWKWARD, safe='')}&") == f"?key={REDACTED}&"
    assert redact(AWKWARD.replace("\n", "\r\n")) == f"{REDACTED}\r\n  {REDACTED}\r\n"
