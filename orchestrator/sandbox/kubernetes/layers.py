"""Saved images. Kubernetes has no commit, so one is the task's image and a layer in a file of ours.

A layer holds all that differs from the task's image, so layers are never stacked.
"""

import os
import shutil
import tarfile
import tempfile
import uuid
import zlib
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import IO

from orchestrator.sandbox.base import RunIdentity, SandboxDown
from orchestrator.sandbox.common.runtime import CONTROL
from orchestrator.sandbox.kubernetes.cluster import Cluster
from orchestrator.sandbox.kubernetes.exec_stream import CHUNK, ExecStream
from orchestrator.sandbox.kubernetes.manifests import SANDBOX, SIDECAR

# A process with this among its arguments is not taken for one of the agent's jobs.
NOT_A_JOB = f"{CONTROL}/bin/channel"

_SCRIPT = Path(__file__).with_name("layer_script.py")
_LISTING = f"{CONTROL}/bin/image-files.json"
_FOLDER = "layers"


def base_of(image: str) -> str:
    """The name by which the cluster pulls it. A saved image is named BASE+LAYER."""
    return image.partition("+")[0]


def layer_of(image: str, owner: RunIdentity) -> Path | None:
    layer = image.partition("+")[2]
    return owner.store / _FOLDER / f"{layer}.gz" if layer.isalnum() else None


def layers_in(store: Path) -> list[Path]:
    return sorted(store.glob(f"{_FOLDER}/*"))


def share_layer(image: str, source: RunIdentity, owner: RunIdentity) -> str:
    if (original := layer_of(image, source)) is None:
        return image
    copy, file = _new_layer(base_of(image), owner)
    try:
        os.link(original, file)
    except OSError:
        shutil.copy(original, file)
    return copy


def save_layer(cluster: Cluster, pod: str, base: str, owner: RunIdentity) -> str:
    _run_script(cluster, pod, SIDECAR, "list_image", _LISTING).finish("list its image's files")
    image, file = _new_layer(base, owner)
    with tempfile.TemporaryDirectory(dir=file.parent) as scratch:
        with Path(scratch, "layer").open("wb") as draft:
            packing = _run_script(cluster, pod, SANDBOX, "pack", _LISTING)
            _download(packing, draft, "save what is installed in it")
            os.fsync(draft.fileno())
        os.chmod(draft.name, 0o600)  # setup may have written a secret somewhere
        os.rename(draft.name, file)
    return image


def apply_layer(cluster: Cluster, pod: str, layer: Path) -> None:
    if not layer.is_file():
        raise SandboxDown(f"The saved image {layer} is gone. `resume` runs setup again.")
    with layer.open("rb") as file:
        unpacking = _run_script(cluster, pod, SANDBOX, "unpack")
        unpacking.finish("unpack what was installed", _chunks_of(file))


def download_path(cluster: Cluster, pod: str, path: str, tar: IO[bytes]) -> None:
    _download(_run_script(cluster, pod, SANDBOX, "send", path), tar, f"send {path}")


def holds_only(tar: IO[bytes], top: str) -> bool:
    """Whether it is a plain tree of that name. The agent's own python3 wrote it."""
    tar.seek(0)
    is_folder: dict[str, bool] = {}
    try:
        with tarfile.open(fileobj=tar) as opened:
            for member in opened:
                parent, _, last = member.name.rpartition("/")
                is_inside = is_folder.get(parent) and last not in ("", ".", "..")
                if member.name in is_folder or not (is_inside or member.name == top):
                    return False
                is_folder[member.name] = member.isdir()
    except tarfile.TarError:
        return False
    return top in is_folder


def upload_tar(cluster: Cluster, pod: str, tar: IO[bytes]) -> None:
    _run_script(cluster, pod, SANDBOX, "receive").finish("take in files", _chunks_of(tar))


def _chunks_of(file: IO[bytes]) -> Iterator[bytes]:
    return iter(partial(file.read, CHUNK), b"")


def _download(stream: ExecStream, file: IO[bytes], doing: str) -> None:
    """Store a program's gzipped output, whose own length and checksum show that it is whole."""
    check = zlib.decompressobj(wbits=31)
    with stream:
        try:
            for data in stream.stdout():
                file.write(data)
                check.decompress(data)
                if check.eof:
                    break
        except zlib.error as error:
            raise SandboxDown(f"The pod could not {doing}: {error}.") from None
        stream.finish(doing)
    if not check.eof:
        raise SandboxDown(f"The pod could not {doing}: its output was cut short.")
    file.flush()


def _new_layer(base: str, owner: RunIdentity) -> tuple[str, Path]:
    image = f"{base}+{uuid.uuid4().hex[:12]}"
    file = layer_of(image, owner)
    assert file
    file.parent.mkdir(parents=True, exist_ok=True)
    return image, file


def _run_script(cluster: Cluster, pod: str, container: str, *arguments: str) -> ExecStream:
    source = _SCRIPT.read_bytes()
    start = f"import sys; exec(sys.stdin.buffer.read({len(source)}))"
    stream = cluster.exec(pod, container, ["python3", "-BIS", "-c", start, NOT_A_JOB, *arguments])
    with suppress(OSError):  # `finish` says why
        stream.write(source)
    return stream
