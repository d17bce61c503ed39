"""The one way in which git is run on the host. Hooks never run."""

import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import BinaryIO

from orchestrator.errors import OrchestrateError


class GitFailed(OrchestrateError):
    """A git command exited with an error."""


def run_git(
    folder: Path,
    arguments: Sequence[str],
    env: Mapping[str, str],
    stdin: bytes | BinaryIO = b"",
    stdout: BinaryIO | None = None,
    ok_codes: tuple[int, ...] = (0,),
) -> bytes:
    """Raises GitFailed with what git said, or FileNotFoundError if git is not installed."""
    done = subprocess.run(
        ["git", "-c", "core.hooksPath=/dev/null", "-C", folder, *arguments],
        env=env,
        input=stdin if isinstance(stdin, bytes) else None,
        stdin=None if isinstance(stdin, bytes) else stdin,
        stdout=stdout or subprocess.PIPE,
        stderr=subprocess.PIPE,
    )
    if done.returncode not in ok_codes:
        raise GitFailed(done.stderr.decode(errors="replace").strip())
    return done.stdout or b""
