from collections.abc import Callable
from pathlib import Path

import pytest

from orchestrator.errors import InputError
from orchestrator.task.load.loader import load_task
from orchestrator.task.schema import Task


@pytest.fixture
def folder(tmp_path: Path) -> Path:
    path = tmp_path / "kernel"
    path.mkdir()
    return path


@pytest.fixture
def load(folder: Path) -> Callable[..., Task]:
    """Save a task file and load it."""

    def load(content: str | bytes, *sets: str, **options) -> Task:
        data = content.encode() if isinstance(content, str) else content
        (folder / "task.yaml").write_bytes(data)
        return load_task(folder, sets, **options)

    return load


@pytest.fixture
def refusal(load: Callable[..., Task], folder: Path) -> Callable[..., str]:
    """The message that a task is refused with, without the task's folder."""

    def refusal(content: str | bytes, *sets: str, **options) -> str:
        with pytest.raises(InputError) as raised:
            load(content, *sets, **options)
        return str(raised.value).replace(f"{folder}/", "")

    return refusal
