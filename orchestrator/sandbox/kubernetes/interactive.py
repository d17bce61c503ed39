"""A person's shell in a pod."""

import os
import shlex
import uuid
from collections.abc import Iterator, Mapping
from contextlib import suppress

from orchestrator.sandbox.base import KILLED, SandboxDown
from orchestrator.sandbox.common.interactive import RUN_FOR_PERSON
from orchestrator.sandbox.common.shell import first_line
from orchestrator.sandbox.kubernetes.cluster import Cluster
from orchestrator.sandbox.kubernetes.exec_stream import STDERR, STDOUT
from orchestrator.sandbox.kubernetes.layers import NOT_A_JOB
from orchestrator.sandbox.kubernetes.manifests import SANDBOX
from orchestrator.sandbox.streamed.runtime import as_user

# The guard passes on the variables through a FIFO, since the cluster logs a command's words. It
# then hangs up on the command if our connection ends, which Kubernetes would not do.
_GUARD = (
    'mkfifo -m 600 "$1" && echo || exit; IFS= read -r line; printf "%s\\n" "$line" >"$1"; '
    'read -r leader <"$1"; rm "$1"; if read -r _; then kill -9 "$leader"; '
    'else kill -HUP "-$leader"; kill -CONT "-$leader"; fi'
)
_START = 'newline="\n"; IFS= read -r line <"$1" && echo $$ >"$1" && eval "$line"'
# It marks the end of its output and waits, since Kubernetes may drop that end once it exits.
_SCRIPT = (
    "{resize}PATH=$ORCHESTRATE_DIR/bin:$PATH; {run}; code=$?; "
    "for to in 1 2; do printf '\\001{token}%03d' $code >&$to; done; kill -STOP $$"
)
_CODE_DIGITS = 3


class PodProcess:
    """Implements `InteractiveProcess`, as `kubectl exec -i` does, with `-t` if it has a size."""

    def __init__(
        self,
        cluster: Cluster,
        pod: str,
        user: str | None,
        variables: Mapping[str, str],
        size: os.terminal_size | None,
    ) -> None:
        token = uuid.uuid4().hex
        self._mark = b"\x01" + token.encode()
        self._code = KILLED
        self._open = {STDOUT: b""} if size else {STDOUT: b"", STDERR: b""}  # with what is held back
        resize = f"stty rows {size.lines} cols {size.columns}; " if size else ""
        script = _SCRIPT.format(resize=resize, run=RUN_FOR_PERSON, token=token)
        command = f"exec {as_user(user)}{shlex.join(['/bin/sh', '-c', script, NOT_A_JOB])}"
        names = [NOT_A_JOB, f"/dev/shm/.orchestrate-shell-{token}"]
        self._guard = cluster.exec(pod, SANDBOX, ["/bin/sh", "-c", _GUARD, *names])
        try:
            if not next(self._guard.stdout(), None):
                raise SandboxDown("The pod could not start a shell.")
            self._guard.write(first_line(variables, command))
            self._stream = cluster.exec(pod, SANDBOX, ["/bin/sh", "-c", _START, *names], bool(size))
        except BaseException:
            self._guard.close()
            raise

    def feed(self, chunks: Iterator[bytes]) -> None:
        for chunk in chunks:
            self._stream.write(chunk)
        self._stream.close_input()

    def output(self) -> Iterator[tuple[int, bytes]]:
        for channel, data in self._stream.read():
            if channel in self._open and (shown := self._before_mark(channel, data)):
                yield channel, shown
            if not self._open:
                with suppress(OSError):
                    self._guard.write(b"\n")
                    self._guard.close_input()
                    list(self._guard.read())  # or to close it might lose that line
                return

    def _before_mark(self, channel: int, data: bytes) -> bytes:
        text = self._open[channel] + data
        before, mark, after = text.partition(self._mark)
        if mark and len(after) >= _CODE_DIGITS:
            self._code = int(after[:_CODE_DIGITS])
            del self._open[channel]
            return before
        start = len(before) if mark else text.rfind(self._mark[:1])
        if not (mark or (start >= 0 and self._mark.startswith(text[start:]))):
            start = len(text)
        self._open[channel] = text[start:]
        return text[:start]

    def exit_code(self) -> int:
        return self._code

    def resize(self, size: os.terminal_size) -> None:
        with suppress(OSError):
            self._stream.resize(size)

    def close(self) -> None:
        self._guard.close()
        self._stream.close()
