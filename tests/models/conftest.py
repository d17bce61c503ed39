import os
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any

import pytest

from tests.fakes import Provider, say
from tests.fakes.environment import forget_real_providers
from tests.models.rig import Clock, Rig
from tests.models.vendors import VENDORS


@pytest.fixture(autouse=True)
def _no_real_keys(monkeypatch: pytest.MonkeyPatch, tmp_path: Path) -> None:
    monkeypatch.chdir(tmp_path)  # away from a developer's .env
    forget_real_providers(monkeypatch, tmp_path)
    for name in list(os.environ):
        if name.upper().endswith("_PROXY"):
            monkeypatch.delenv(name)


@pytest.fixture
def clock() -> Clock:
    return Clock()


@pytest.fixture
def provider(clock: Clock) -> Iterator[Provider]:
    with Provider(lambda seen: say("Fine."), clock=clock) as provider:
        yield provider


@pytest.fixture(params=["anthropic", "openai", "responses"])
def api(request: pytest.FixtureRequest) -> str:
    return request.param


@pytest.fixture
async def rig(api: str, provider: Provider, monkeypatch: pytest.MonkeyPatch) -> AsyncIterator[Rig]:
    """Runs a test in each format, and fails it if a request was malformed."""
    for name, value in provider.env.items():
        monkeypatch.setenv(name, value)
    rig = Rig(api, provider)
    yield rig
    await rig.close()
    assert provider.refusals == []


@pytest.fixture
async def at(monkeypatch: pytest.MonkeyPatch) -> AsyncIterator[Callable[..., Rig]]:
    """Makes a rig that is connected to the fake of one of VENDORS."""
    async with AsyncExitStack() as stack:

        def make(name: str, **keys: Any) -> Rig:
            vendor = VENDORS[name]
            provider = stack.enter_context(Provider(lambda seen: say("Fine."), chat=vendor.chat))
            stack.callback(_expect_no_refusals, provider)
            rig = Rig(name, provider)
            stack.push_async_callback(rig.close)
            rig.connect(**{"api": None} | vendor.point_at(provider, monkeypatch) | keys)
            return rig

        yield make


def _expect_no_refusals(provider: Provider) -> None:
    assert provider.refusals == []
