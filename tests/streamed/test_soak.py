"""The crash audit on a streamed sandbox, at the points that CI has no time for."""

import pytest

from tests.streamed.test_runs import IN_CI, audit_kill_at
from tests.supervisor.test_crashes import POINTS

MORE = [("push", 2), ("pull", 2), ("note", 1), ("snapshot", 2), *POINTS]


@pytest.mark.soak
@pytest.mark.parametrize(("point", "turn"), [point for point in MORE if point not in IN_CI])
def test_a_kill_at_any_other_point_is_resumed(lab, streamed, point, turn):
    audit_kill_at(lab, streamed, point, turn)
