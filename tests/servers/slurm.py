"""A real SLURM cluster of one node, on loopback, whose three GPUs are stand-ins.

`python -m tests.servers.slurm` unpacks Debian's packages in .cache/slurm/. Nothing is installed on
the machine, and no service is started.

The daemons have a /dev of their own, so that the stand-in device files exist only for them.
"""

import getpass
import os
import re
import socket
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.fakes.nvidia import DEVICES, GPUS
from tests.harness import wait_for

CACHE = Path(__file__).resolve().parents[2] / ".cache" / "slurm"
_PACKAGES = ("slurmctld", "slurmd", "slurm-client", "slurm-wlm-basic-plugins", "munge")
_CONFIG = """
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser={user}
SlurmdUser={user}
AuthInfo=socket={folder}/munge.sock
PluginDir={plugins}
StateSaveLocation={folder}
SlurmdSpoolDir={folder}
SlurmctldPidFile={folder}/controller.pid
SlurmdPidFile={folder}/node.pid
MailProg=/bin/true
MpiDefault=none
TaskPlugin=task/none
ProctrackType=proctrack/linuxproc
PropagateResourceLimits=NONE
SelectType=select/cons_tres
SchedulerParameters=batch_sched_delay=0
SlurmdParameters=config_overrides
GresTypes=gpu
NodeName=localhost NodeAddr=127.0.0.1 CPUs=64 RealMemory=512000 Gres=gpu:{gpus}
PartitionName=all Nodes=localhost Default=YES
"""


def install():
    if CACHE.is_dir():
        return
    CACHE.parent.mkdir(exist_ok=True)
    plan = _output("apt-get", "install", "--simulate", "--no-install-recommends", *_PACKAGES)
    needed = {*_PACKAGES, *re.findall(r"(?m)^Inst (\S+)", plan)}
    with tempfile.TemporaryDirectory(dir=CACHE.parent) as scratch:
        _output("apt-get", "download", *needed, cwd=scratch)
        for package in Path(scratch).glob("*.deb"):
            _output("dpkg", "--extract", package, "unpacked", cwd=scratch)
        # A daemon ignores part of its configuration unless it runs under its usual name.
        for daemon in Path(scratch).glob("unpacked/usr/sbin/*-wlm"):
            daemon.rename(daemon.with_name(daemon.name.removesuffix("-wlm")))
        Path(scratch, "unpacked").rename(CACHE)


def jobs():
    """The state of each job that is waiting, running or being cleaned up, by its id."""
    return dict(line.split() for line in _output("squeue", "-h", "-o", "%i %T").splitlines())


@contextmanager
def cluster(monkeypatch):
    """While it runs, `sbatch` and the other commands on PATH talk to it."""
    assert CACHE.is_dir(), "SLURM is not unpacked. Use `make test-slurm`."
    (plugins,) = CACHE.glob("usr/lib/*/slurm-wlm")
    programs = CACHE / "usr" / "sbin"
    with ExitStack() as stack:
        # munge refuses a socket in a folder that not everybody can enter, as pytest's are.
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="slurm-")))
        folder.chmod(0o755)
        _write_config(folder, plugins)
        for name in [name for name in os.environ if name.startswith(("SLURM_", "SBATCH_"))]:
            monkeypatch.delenv(name)
        monkeypatch.setenv("SLURM_CONF", str(folder / "slurm.conf"))
        monkeypatch.setenv("PATH", str(CACHE / "usr" / "bin"), prepend=":")
        monkeypatch.setenv("LD_LIBRARY_PATH", f"{plugins.parent}:{plugins}", prepend=":")

        def start(*command):
            process = stack.enter_context(subprocess.Popen(command, cwd=folder))
            stack.callback(process.kill)

        _output(programs / "mungekey", "--keyfile", folder / "munge.key")
        files = {"key-file": "key", "socket": "sock", "pid-file": "pid", "seed-file": "seed"}
        flags = (f"--{flag}={folder}/munge.{ending}" for flag, ending in files.items())
        start(programs / "munged", "--foreground", *flags)
        wait_for((folder / "munge.sock").exists)
        start(*_own_namespaces(), programs / "slurmctld", "-D")
        stepd = programs / "slurmstepd"
        start(*_own_namespaces(), programs / "slurmd", "-D", "-d", stepd)
        wait_for(lambda: subprocess.getoutput("sinfo -h -o %t") == "idle")
        stack.callback(wait_for, lambda: not jobs(), timeout=120)
        stack.callback(_output, "scancel", "--partition=all")
        yield


def _write_config(folder, plugins):
    with (
        socket.create_server(("127.0.0.1", 0)) as one,
        socket.create_server(("127.0.0.1", 0)) as two,
    ):
        ports = [each.getsockname()[1] for each in (one, two)]
    user = getpass.getuser()
    config = _CONFIG.format(folder=folder, plugins=plugins, ports=ports, gpus=len(GPUS), user=user)
    (folder / "slurm.conf").write_text(config)
    (folder / "gres.conf").write_text(f"Name=gpu File=/dev/nvidia[0-{len(GPUS) - 1}]\n")


def _own_namespaces():
    command = ["bwrap", "--dev-bind", "/", "/", "--dev", "/dev", "--die-with-parent"]
    command += ["--unshare-uts", "--hostname", "localhost"]  # SLURM listens at its host's name
    for name in DEVICES:
        command += ["--dev-bind", "/dev/zero", f"/dev/{name}"]
    return command


def _output(*command, **options):
    return subprocess.check_output(command, text=True, **options)


if __name__ == "__main__":
    install()
