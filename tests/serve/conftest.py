import pytest

from tests.report.conftest import browser  # noqa: F401
from tests.serve.rig import serving


@pytest.fixture
def site(lab):
    with serving(lab.runs.resolve()) as started:
        yield started
