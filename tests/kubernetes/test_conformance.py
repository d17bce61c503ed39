"""What every kind of sandbox must do, in a real pod."""

from types import FunctionType

import pytest

from tests.sandbox import test_conformance, test_jobs

pytestmark = pytest.mark.kubernetes

LEFT_OUT = {
    "test_an_isolated_sandbox_has_no_network_and_no_view_of_the_host",  # it needs `mounts`
    "test_running_out_of_processes_costs_one_command_and_no_file",  # it needs `pids`
    "test_five_gigabytes_of_output_take_little_disk",  # it looks into a mounted folder
}


def on_pod(test):
    """A copy without the marks that choose other kinds, or `make test-slow`."""
    copy = FunctionType(test.__code__, test.__globals__, test.__name__)
    marks = getattr(test, "pytestmark", [])
    copy.pytestmark = [x for x in marks if x.name == "parametrize" and x.args[0] != "yard"]
    return copy


globals().update(
    (name, on_pod(test))
    for module in (test_conformance, test_jobs)
    for name, test in vars(module).items()
    if name.startswith("test_") and name not in LEFT_OUT
)
