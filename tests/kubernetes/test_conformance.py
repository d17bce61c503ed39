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

for module in (test_conformance, test_jobs):
    for name, test in vars(module).items():
        if name.startswith("test_") and name not in LEFT_OUT:
            # A copy has none of the marks that choose other kinds.
            globals()[name] = FunctionType(test.__code__, test.__globals__, name)
del test
