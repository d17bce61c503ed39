from contextlib import closing

import pytest

from tests.terminal.rig import Detached


@pytest.fixture
def detached(lab):
    with closing(Detached(lab)) as started:
        yield started
