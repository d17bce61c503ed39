"""A real model server for the live tests: SmolLM2 behind llama.cpp, on loopback.

The first use installs llama.cpp and converts the model; both are kept in .cache/live/.
LIVE_MODEL picks the size: 135M, 360M (the default) or 1.7B.
"""

import fcntl
import http.client
import os
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
CACHE = ROOT / ".cache" / "live"

# Pinned, because the way tool calls are parsed changes from build to build.
LLAMA_BUILD = "9222"
# Four bits ruin the small models, and eight make the large one too slow for a CPU.
QUANTISATION = {"135M": "Q8_0", "360M": "Q8_0", "1.7B": "Q4_0"}
START_SECONDS = 120


class LiveServerError(Exception):
    """The server could not be prepared or started."""


@contextmanager
def llama_server(context: int = 8192) -> Iterator[str]:
    """Serve the Anthropic and OpenAI APIs under any model name and key.

    Yields the base URL, without /v1. The server's output goes to .cache/live/server.log.
    """
    programs, model = prepare()
    port = _free_port()
    log = CACHE / "server.log"
    command = [
        programs / "llama-server",
        *("--model", model),
        *("--host", "127.0.0.1", "--port", str(port)),
        # Slots share the context, so only a single one has the size that was asked for.
        *("--ctx-size", str(context), "--parallel", "1"),
        # SmolLM2's own template drops tools without a word.
        *("--jinja", "--chat-template-file", HERE / "chat_template.jinja"),
    ]
    with log.open("wb") as output:
        server = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
    try:
        _wait_until_healthy(server, port, log)
        yield f"http://127.0.0.1:{port}"
    finally:
        server.terminate()
        try:
            server.wait(10)
        except subprocess.TimeoutExpired:
            server.kill()
            server.wait()


def prepare() -> tuple[Path, Path]:
    """Fill the cache if need be. Returns the folder of llama.cpp's programs, and the model."""
    size = (os.environ.get("LIVE_MODEL") or "360M").upper()
    if size not in QUANTISATION:
        raise LiveServerError(f"LIVE_MODEL is {size}; use one of {', '.join(QUANTISATION)}")
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        programs = _install_llama()
        return programs, _convert_model(size, programs)


def _install_llama() -> Path:
    prefix = CACHE / f"llama-{LLAMA_BUILD}"
    # A conda prefix cannot be renamed into place, so a marker tells whole from half-made.
    marker = prefix / ".installed"
    if not marker.exists():
        micromamba = shutil.which("micromamba")
        if not micromamba:
            raise LiveServerError(
                "the live tests install llama.cpp with micromamba, which is not on PATH; "
                "install micromamba and try again"
            )
        shutil.rmtree(prefix, ignore_errors=True)
        _run(
            *(micromamba, "create", "--yes", "--prefix", prefix),
            *("--override-channels", "--channel", "conda-forge", f"llama.cpp={LLAMA_BUILD}=cpu*"),
        )
        marker.touch()
    return prefix / "bin"


def _convert_model(size: str, programs: Path) -> Path:
    model = CACHE / f"smollm2-{size}-{QUANTISATION[size]}.gguf"
    if not model.exists():
        uv = shutil.which("uv", path=ROOT / ".tools" / "bin") or shutil.which("uv")
        if not uv:
            raise LiveServerError("the model is converted through uv; install uv and try again")
        with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
            full, small = Path(scratch, "full.gguf"), Path(scratch, "small.gguf")
            repository = f"HuggingFaceTB/SmolLM2-{size}-Instruct"
            _run(uv, "run", "--no-project", "--script", HERE / "to_gguf.py", repository, full)
            _run(programs / "llama-quantize", full, small, QUANTISATION[size])
            small.rename(model)
    return model


def _run(*command: str | Path) -> None:
    result = subprocess.run(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )
    if result.returncode:
        words = " ".join(map(str, command))
        raise LiveServerError(f"`{words}` exited with {result.returncode}:\n{_tail(result.stdout)}")


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def _wait_until_healthy(server: subprocess.Popen[bytes], port: int, log: Path) -> None:
    deadline = time.monotonic() + START_SECONDS
    while not _is_healthy(port):
        if server.poll() is not None or time.monotonic() > deadline:
            raise LiveServerError(f"llama-server did not come up:\n{_tail(log.read_bytes())}")
        time.sleep(0.1)


def _is_healthy(port: int) -> bool:
    try:
        with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=5)) as connection:
            connection.request("GET", "/health")
            return connection.getresponse().status == 200
    except (OSError, http.client.HTTPException):
        return False


def _tail(output: bytes) -> str:
    return "\n".join(output.decode(errors="replace").splitlines()[-20:])


if __name__ == "__main__":
    # Fills the cache ahead of time, so that no test's time-out has to cover the download.
    print(f"Ready: {prepare()[1]}")
