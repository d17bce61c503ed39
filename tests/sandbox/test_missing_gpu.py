"""A GPU that the engine cannot give."""

import pytest

from orchestrator.sandbox.docker import gpus


def test_a_refusal_by_the_engine_comes_with_a_remedy_and_spends_nothing(lab, busybox_image):
    status = lab.run(sandbox={"image": busybox_image, "gpus": ["GPU-there-is-none"]})
    assert status["reason"] == "bad_input"
    assert "cannot give this sandbox a GPU" in status["message"]
    assert "--set sandbox.gpus=null" in status["message"]
    assert not lab.provider.requests


@pytest.mark.slow
def test_an_engine_that_ignores_the_request_is_found_out(lab, busybox_image, monkeypatch):
    monkeypatch.setattr(gpus, "device_requests", lambda spec: [])
    status = lab.run(sandbox={"image": busybox_image, "gpus": 1})
    assert status["reason"] == "bad_input"
    assert "without its GPU" in status["message"]
