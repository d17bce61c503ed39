"""Each test has an interpreter of its own, since the hook lasts as long as its process."""

import subprocess
import sys

import pytest

from tests.harness import working


def printed(code):
    start = "import sys\nfrom orchestrator.cli import lazy_sdks\nlazy_sdks.install()\n"
    return subprocess.check_output([sys.executable, "-c", start + code], text=True).split()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "unused"),
    [("claude-sonnet-5-6", "anthropic.resources"), ("gpt-5.4", "openai.types.responses.response")],
)
def test_a_run_leaves_the_typed_parts_of_its_sdk_unimported(lab, model, unused):
    lab.serve(working())
    code = (
        "import atexit, sys, orchestrator.cli\n"
        "atexit.register(lambda: print(*sys.modules))\n"
        "orchestrator.cli.main()"
    )
    command = [sys.executable, "-c", code, "run", lab.task(model=model)]
    modules = subprocess.check_output(command, text=True).splitlines()[-1].split()
    assert lab.status()["spent"]["steps"] == 4
    assert unused.partition(".")[0] in modules
    assert unused not in modules


@pytest.mark.parametrize("sdk", ["anthropic", "openai"])
def test_every_public_name_is_still_there_and_no_other_is(sdk):
    code = (
        f"import {sdk} as sdk\n"
        "early = sdk.APIStatusError\n"
        "print(hasattr(sdk.types, 'Model'), hasattr(sdk.types, 'No'), hasattr(sdk, 'No'))\n"
        f"from {sdk} import *\n"
        "print(early is APIStatusError, all(hasattr(sdk, name) for name in sdk.__all__))"
    )
    assert printed(code) == ["True", "False", "False", "True", "True"]
