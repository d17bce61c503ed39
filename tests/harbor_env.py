"""Runs Python against Harbor's own models, which need a newer Python than this project does.

The environment is made once, under .cache/, and holds only what those models import.
"""

import fcntl
import os
import shutil
import subprocess
import sys
from pathlib import Path

from tests.images import lacking

HARBOR = "harbor==0.26.0"
NEEDS = ("pydantic==2.14.4", "pathspec==1.1.1", "toml==0.10.2")
HOME = Path(__file__).resolve().parents[1] / ".cache" / "harbor"


def run(code, *arguments):
    """Run `code` where `harbor` can be imported, and return the finished process."""
    command = [python(), "-I", "-c", code, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True)


def python():
    binary, stamp, wanted = HOME / "bin" / "python", HOME / "installed", " ".join([HARBOR, *NEEDS])
    HOME.parent.mkdir(exist_ok=True)
    with HOME.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (binary.exists() and stamp.exists() and stamp.read_text() == wanted):
            shutil.rmtree(HOME, ignore_errors=True)
            _create()
            _do(binary, "-m", "pip", "install", "--quiet", *NEEDS)
            _do(binary, "-m", "pip", "install", "--quiet", "--no-deps", HARBOR)
            stamp.write_text(wanted)
    return binary


def _create():
    for name in (sys.executable, "python3.12", "python3.13", "python3.14"):
        if _is_fit(name):
            return _do(name, "-m", "venv", HOME)
    if not shutil.which("micromamba"):
        lacking("needs Python 3.12 or later, or micromamba to fetch it")
    channel = ("--override-channels", "--channel", "conda-forge")
    return _do("micromamba", "create", "--yes", "--prefix", HOME, *channel, "python=3.12", "pip")


def _is_fit(name):
    """Being on PATH is not enough: a version manager's shim can refuse to run."""
    probe = [name, "-c", "import ensurepip, sys; sys.exit(sys.version_info < (3, 12))"]
    return shutil.which(name) and subprocess.run(probe, capture_output=True).returncode == 0


def _do(*command):
    env = os.environ | {"PIP_DISABLE_PIP_VERSION_CHECK": "1"}
    done = subprocess.run(command, capture_output=True, text=True, env=env)
    assert done.returncode == 0, done.stdout + done.stderr
