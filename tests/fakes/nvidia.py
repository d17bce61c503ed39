"""Stands in for the files of an NVIDIA driver with three GPUs. Nothing here can run CUDA."""

import os

# In the order of their indexes, which as on many machines is not that of their device files.
GPUS = {"GPU-aaaa-1111": 2, "GPU-bbbb-2222": 0, "GPU-cccc-3333": 1}
DEVICES = ["nvidiactl", "nvidia-uvm", "nvidia-uvm-tools", *(f"nvidia{n}" for n in GPUS.values())]

_GPU = """\
    <gpu id="00000000:0{index}:00.0">
        <uuid>{uuid}</uuid>
        <minor_number>{minor}</minor_number>
    </gpu>
"""
_SMI = """\
#!/bin/sh
[ "$*" = "--query --xml-format" ] || exit 2
cat <<END
WARNING: infoROM is corrupted at gpu 0000:01:00.0
<?xml version="1.0" ?>
<!DOCTYPE nvidia_smi_log SYSTEM "nvsmi_device_v12.dtd">
<nvidia_smi_log>
{gpus}</nvidia_smi_log>
END
"""


def install_driver(folder, monkeypatch):
    """Outside /usr, as a cluster's modules are. The device files are the caller's to make."""
    folder.mkdir()
    gpus = (_GPU.format(index=n, uuid=uuid, minor=GPUS[uuid]) for n, uuid in enumerate(GPUS))
    (folder / "nvidia-smi").write_text(_SMI.format(gpus="".join(gpus)))
    (folder / "nvidia-smi").chmod(0o755)
    for name in ("libcuda.so.570.1", "libnvidia-ml.so.1", "libprivate.so.1"):
        (folder / name).write_text(f"This is {name}\n")
    (folder / "libcuda.so.1").symlink_to("libcuda.so.570.1")
    for variable in ("PATH", "LD_LIBRARY_PATH"):
        monkeypatch.setenv(variable, str(folder), prepend=os.pathsep)
    for variable in ("CUDA_VISIBLE_DEVICES", "SLURM_JOB_ID"):
        monkeypatch.delenv(variable, raising=False)
