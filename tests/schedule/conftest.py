import pytest

from tests.schedule.rig import Hook, Nights


@pytest.fixture
def nights(lab):
    return Nights(lab)


@pytest.fixture
def hook(lab, monkeypatch):
    with Hook() as hook:
        monkeypatch.setenv("ORCHESTRATE_WEBHOOK", hook.url)
        yield hook
