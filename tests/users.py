"""Runs commands as a user who is not root, whoever runs the tests."""

import contextlib
import os
import subprocess
import sys
from pathlib import Path


@contextlib.contextmanager
def as_ordinary_user(folder, docker_client):
    """A uid, and the words that run a command as it, with this Python and `folder` in reach."""
    if os.geteuid():
        yield os.geteuid(), []
        return
    uid, group = 54321, os.stat(docker_client.api._custom_adapter.socket_path).st_gid
    subprocess.run(["chown", "-R", f"{uid}:{uid}", folder], check=True)
    # Root's Python, and pytest's folders, may lie under folders that only root can enter.
    # In a mount namespace of the command's own, those are replaced by open ones.
    needed = [folder, Path(sys.base_prefix), Path(sys.prefix), Path(__file__).parents[1]]
    shut = {up for path in needed for up in path.parents if not up.stat().st_mode & 0o001}
    view = [word for up in sorted(shut) for word in ("--tmpfs", str(up))]
    for path in needed:
        view += [
            word for up in reversed(path.parents) for word in ("--perms", "755", "--dir", str(up))
        ]
        view += ["--bind", str(path), str(path)]
    become = ["setpriv", f"--reuid={uid}", f"--regid={uid}", f"--groups={group}"]
    yield uid, ["bwrap", "--dev-bind", "/", "/", *view, *become, "env", f"HOME={folder}"]
