import pytest

from tests.network.rig import Resolver, serving
from tests.sandbox.conftest import yard  # noqa: F401


@pytest.fixture(autouse=True)
def resolver(monkeypatch):
    return Resolver(monkeypatch)


@pytest.fixture
def site(tmp_path):
    with serving(tmp_path / "site") as site:
        yield site
