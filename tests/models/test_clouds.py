"""Claude on Bedrock and Vertex, with made-up credentials."""

import os
import sys
from contextlib import suppress
from pathlib import Path

import anthropic
import pytest

from orchestrator.errors import InputError
from orchestrator.models import credentials
from orchestrator.models.base import ModelLimits, Rejected, Unavailable
from orchestrator.models.endpoint import route_of
from orchestrator.task.sections.model import ModelSpec
from tests.fakes import KEY, clouds, http_error, stream_error
from tests.models.vendors import VENDORS

each_cloud = pytest.mark.parametrize("cloud", ["bedrock", "vertex"])


@each_cloud
async def test_a_request_is_addressed_as_the_sdk_would_address_it(at, cloud):
    rig = at(cloud)
    await rig.ask()
    ours = rig.provider.requests[0]
    assert ours.body["thinking"]["type"] == "adaptive"

    if cloud == "bedrock":
        sdk = anthropic.AsyncAnthropicBedrock()
    else:
        sdk = anthropic.AsyncAnthropicVertex(access_token=KEY)
    rig.provider.script = lambda seen: http_error(400)
    async with sdk:
        with suppress(anthropic.BadRequestError):
            await sdk.post("/v1/messages", body=ours.body, cast_to=object)
    theirs = rig.provider.requests[1]
    assert (ours.path, ours.body) == (theirs.path, theirs.body)
    assert '"anthropic_version":"2026-10-21"' in ours.raw
    assert '"anthropic_version":"2026-10-21"' in theirs.raw


@each_cloud
async def test_the_limits_are_known_without_asking(at, cloud):
    rig = at(cloud)
    assert await rig.model.limits() == ModelLimits(1_000_000, 128_000)
    assert rig.provider.connections == 0


async def test_bedrock_signs_with_keys_from_dot_env_and_a_wrong_one_says_what_to_set(
    at, monkeypatch
):
    rig = at("bedrock")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    Path(".env").write_text(f"AWS_SECRET_ACCESS_KEY={clouds.AWS_SECRET}\n")
    rig.connect(**VENDORS["bedrock"].model)
    await rig.ask()
    assert rig.provider.requests[0].headers["authorization"].startswith("AWS4-HMAC-SHA256")

    Path(".env").write_text("AWS_SECRET_ACCESS_KEY=wrong\n")
    rig.connect(**VENDORS["bedrock"].model)
    with pytest.raises(Rejected, match=r"signature.*AWS_SECRET_ACCESS_KEY"):
        await rig.ask()


async def test_bedrock_takes_an_api_key_in_place_of_a_signature(at, monkeypatch):
    monkeypatch.setenv("AWS_BEARER_TOKEN_BEDROCK", KEY)
    rig = at("bedrock")
    await rig.ask()
    assert rig.provider.requests[0].headers["authorization"] == f"Bearer {KEY}"


async def test_an_error_inside_bedrocks_stream_keeps_its_meaning(at):
    rig = at("bedrock")
    with pytest.raises(Unavailable) as caught:
        await rig.ask(stream_error("throttlingException"))
    assert caught.value.trouble == "rate_limit"
    with pytest.raises(Rejected):
        await rig.ask(stream_error("validationException"))


@pytest.mark.parametrize(
    ("cloud", "unset", "remedy"),
    [
        ("bedrock", ["AWS_REGION"], "Set AWS_REGION"),
        ("bedrock", ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"], "no credentials.*AWS_PROFILE"),
        ("vertex", ["CLOUD_ML_REGION"], "Set CLOUD_ML_REGION"),
        ("vertex", ["ANTHROPIC_VERTEX_PROJECT_ID"], "Set ANTHROPIC_VERTEX_PROJECT_ID"),
        ("vertex", ["VERTEX_TOKEN"], "no credentials.*gcloud auth"),
    ],
)
async def test_what_is_missing_is_named_before_any_request(at, monkeypatch, cloud, unset, remedy):
    rig = at(cloud)
    for name in unset:
        monkeypatch.delenv(name)
    token = "VERTEX_TOKEN" if "VERTEX_TOKEN" in os.environ else None
    with pytest.raises(InputError, match=remedy):
        rig.connect(**VENDORS[cloud].model | {"api_key_env": token})


@pytest.mark.parametrize(("cloud", "library"), [("bedrock", "boto3"), ("vertex", "google.auth")])
def test_a_missing_extra_is_named(monkeypatch, cloud, library):
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(InputError, match=rf"memento-orchestrator\[{cloud}\]"):
        credentials(ModelSpec(**VENDORS[cloud].model))


@pytest.mark.parametrize(
    ("cloud", "region", "host"),
    [
        ("bedrock", "eu-west-1", "bedrock-runtime.eu-west-1.amazonaws.com"),
        ("vertex", "global", "aiplatform.googleapis.com"),
        ("vertex", "eu", "aiplatform.eu.rep.googleapis.com"),
        ("vertex", "us-east5", "us-east5-aiplatform.googleapis.com"),
    ],
)
def test_the_address_of_a_region_is_the_one_that_the_sdk_uses(monkeypatch, cloud, region, host):
    monkeypatch.setenv("AWS_REGION", region)
    monkeypatch.setenv("CLOUD_ML_REGION", region)
    sdk = anthropic.AnthropicBedrock if cloud == "bedrock" else anthropic.AnthropicVertex
    route = route_of(ModelSpec(**VENDORS[cloud].model))
    assert route.base_url == str(sdk().base_url).rstrip("/")
    assert route.base_url.split("/")[2] == host
