import os
from collections.abc import AsyncIterator, Iterator
from pathlib import Path

import pytest

from tests.fakes import Provider, say
from tests.models.rig import Clock, Rig


@pytest.fixture(autouse=True)
def _no_real_keys(monkeypatch: pytest.MonkeyPatch, tmp_path: Path) -> None:
    monkeypatch.chdir(tmp_path)  # away from a developer's .env
    for name in list(os.environ):
        if name.startswith(("ANTHROPIC_", "OPENAI_")) or name.upper().endswith("_PROXY"):
            monkeypatch.delenv(name)


@pytest.fixture
def clock() -> Clock:
    return Clock()


@pytest.fixture
def provider(clock: Clock) -> Iterator[Provider]:
    with Provider(lambda seen: say("Fine."), clock=clock) as provider:
        yield provider


@pytest.fixture(params=["anthropic", "openai"])
def api(request: pytest.FixtureRequest) -> str:
    return request.param


@pytest.fixture
async def rig(api: str, provider: Provider, monkeypatch: pytest.MonkeyPatch) -> AsyncIterator[Rig]:
    """Runs a test in both formats, and fails it if a request was malformed."""
    for name, value in provider.env.items():
        monkeypatch.setenv(name, value)
    rig = Rig(api, provider)
    yield rig
    await rig.close()
    assert provider.refusals == []
