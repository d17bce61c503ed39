"""Chooses a bubblewrap sandbox's NVIDIA GPUs, and finds the files that CUDA needs to use them."""

import os
import re
import shutil
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

from orchestrator.sandbox.base import SandboxDown
from orchestrator.support.text import one_line, plural
from orchestrator.task.sections.types import Gpus

# Where a sandbox sees the driver, which a cluster may keep outside /usr.
PROGRAMS = "/run/nvidia/bin"
LIBRARIES = "/run/nvidia/lib"

_DEVICES = Path("/dev")
_CUDA_DEVICES = ("nvidiactl", "nvidia-uvm", "nvidia-uvm-tools")
_CUDA_LIBRARY = "libcuda.so.1"
_DRIVER_LIBRARY = re.compile(r"lib(cuda|cudadebugger|nvcuvid|nvoptix|nvidia-[\w-]+)\.so[.\d]*")
_LONGEST_QUERY = 120  # seconds; an idle driver takes a few to wake each GPU


@dataclass(frozen=True)
class _Gpu:
    uuid: str
    device: str  # its name in /dev, whose number need not be its index


def gpu_arguments(wanted: Gpus) -> list[str]:
    """What makes bwrap give a sandbox these GPUs and no others. Raises SandboxDown."""
    smi = shutil.which("nvidia-smi")
    if not smi:
        raise _unavailable("nvidia-smi was not found, so this machine seems to have no GPU driver")
    chosen = _choose(wanted, _allotted(_installed(smi)))
    arguments = ["--ro-bind", "/sys", "/sys", "--ro-bind", smi, f"{PROGRAMS}/nvidia-smi"]
    for library in _driver_libraries():
        arguments += ["--ro-bind", str(library), f"{LIBRARIES}/{library.name}"]
    if not (_DEVICES / "nvidia-uvm").exists():
        # CUDA would run this on its first use, but cannot in a sandbox, since it is setuid.
        _output_of("nvidia-modprobe", "--unified-memory", "--create-nvidia-device-file=0")
    for name in (*_CUDA_DEVICES, *(gpu.device for gpu in chosen)):
        if not (_DEVICES / name).exists():
            raise _unavailable(f"/dev/{name} is missing. Check that CUDA works outside a sandbox")
        arguments += ["--dev-bind", str(_DEVICES / name), f"/dev/{name}"]
    return arguments


def _installed(smi: str) -> list[_Gpu]:
    """By index. Where SLURM confines a job to its devices, only those are listed."""
    said = _output_of(smi, "--query", "--xml-format")
    if not (report := re.search(r"(?s)<nvidia_smi_log>.*</nvidia_smi_log>", said)):
        raise _unavailable(f"nvidia-smi lists no GPU ({one_line(said, 200) or 'it said nothing'})")
    return [
        _Gpu(gpu.findtext("uuid", ""), f"nvidia{gpu.findtext('minor_number')}")
        for gpu in ElementTree.fromstring(report[0]).findall("gpu")
    ]


def _allotted(installed: list[_Gpu]) -> list[_Gpu]:
    """Those that this process may use. SLURM says which in CUDA_VISIBLE_DEVICES."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible in (None, "", "NoDevFiles") and "SLURM_JOB_ID" in os.environ:
        raise _unavailable("SLURM gave this job no GPU. Ask for one with --gres=gpu:1")
    if visible is None:
        return installed
    names = filter(None, map(str.strip, visible.split(",")))
    return [_find(name, installed, "CUDA_VISIBLE_DEVICES") for name in names]


def _choose(wanted: Gpus, allotted: list[_Gpu]) -> list[_Gpu]:
    if isinstance(wanted, tuple):
        return [_find(name, allotted, "sandbox.gpus") for name in wanted]
    count = max(len(allotted), 1) if wanted == "all" else wanted
    if count > len(allotted):
        raise _unavailable(f"it needs {plural(count, 'GPU')}, and {_how_many(allotted)}")
    return allotted[:count]


def _find(name: str, gpus: list[_Gpu], named_in: str) -> _Gpu:
    """By index, or by the start of a UUID, as CUDA does."""
    if name.startswith("MIG-") or ":" in name:
        raise _unavailable(
            f"{named_in} names the MIG instance {name}, and bubblewrap can only be given whole GPUs"
        )
    found = [gpu for n, gpu in enumerate(gpus) if name == str(n) or gpu.uuid.startswith(name)]
    if len(found) != 1:
        raise _unavailable(f"{named_in} names GPU {name}, and {_how_many(gpus)}")
    return found[0]


def _how_many(gpus: list[_Gpu]) -> str:
    listed = ", ".join(f"{n} ({gpu.uuid})" for n, gpu in enumerate(gpus))
    return f"this process may use only {listed}" if gpus else "this process may use none"


def _driver_libraries() -> list[Path]:
    """From the folder in which the loader would find the driver's CUDA library."""
    folders = [Path(each) for each in os.environ.get("LD_LIBRARY_PATH", "").split(":") if each]
    cache = _output_of(shutil.which("ldconfig") or "/sbin/ldconfig", "-p")
    folders += map(Path, re.findall(rf"\(.*64.*\) => (.*)/{re.escape(_CUDA_LIBRARY)}", cache))
    for folder in folders:
        if os.path.isfile(folder / _CUDA_LIBRARY):
            files = sorted(folder.absolute().iterdir())
            return [x for x in files if _DRIVER_LIBRARY.fullmatch(x.name) and x.is_file()]
    raise _unavailable(f"{_CUDA_LIBRARY} was not found. Add its folder to LD_LIBRARY_PATH")


def _output_of(*command: str) -> str:
    with suppress(OSError, subprocess.TimeoutExpired):
        done = subprocess.run(command, capture_output=True, timeout=_LONGEST_QUERY)
        return (done.stdout + done.stderr).decode(errors="replace")
    return ""


def _unavailable(reason: str) -> SandboxDown:
    return SandboxDown(
        f"The sandbox cannot be given its GPUs: {reason}. "
        "To run without a GPU, add --set sandbox.gpus=null."
    )
