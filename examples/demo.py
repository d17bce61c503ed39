"""Rehearses an example, in Docker if an image can be had in time, and otherwise on the host."""

import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent
ORCHESTRATE = [sys.executable, "-m", "orchestrator"]
IMAGE_WAIT = 60  # seconds for each way of getting one


def succeeds(command: list[str]) -> bool:
    try:
        return subprocess.run(command, capture_output=True, timeout=IMAGE_WAIT).returncode == 0
    except (OSError, subprocess.TimeoutExpired):
        return False


def docker_is_ready() -> bool:
    doctor = [*ORCHESTRATE, "doctor"]
    print("Looking for Docker and an image ...", flush=True)
    if succeeds(doctor):
        return True
    can_make_base = shutil.which("mmdebstrap") and succeeds(["docker", "info"])
    return bool(can_make_base) and succeeds([f"{ROOT}/sandboxes/make-base.sh"]) and succeeds(doctor)


def main() -> int:
    kind = "docker" if docker_is_ready() else "host"
    if kind == "host":
        print("Docker cannot be used, or has no image, so this rehearsal runs on the host.")
        print("That isolates nothing. `orchestrate doctor` says what Docker lacks.\n", flush=True)
    task = str(ROOT / "examples" / "circles")
    return subprocess.call([*ORCHESTRATE, "run", task, "--rehearse", f"--set=sandbox.kind={kind}"])


if __name__ == "__main__":
    sys.exit(main())
