"""A name is enough for the usual vendors. No test here sends a request."""

import pytest
from openai.types.responses.response_create_params import ResponseCreateParamsBase

from orchestrator.errors import InputError
from orchestrator.messages import Usage
from orchestrator.models import credentials
from orchestrator.models.endpoint import route_of, variables_of
from orchestrator.models.listings import listed_window
from orchestrator.models.prices import find_price
from orchestrator.models.profiles import profile_of
from orchestrator.models.wire import RESPONSES_OPTIONS, check_extra
from orchestrator.task.sections.model import ModelSpec

AZURE = "https://lab.openai.azure.com/openai/v1"


def input_price(ttl=None, tokens=100_000, **keys):
    table = find_price(ModelSpec(**keys), ttl)
    return table and pytest.approx(table.cost(Usage(input=tokens)) * 1e6 / tokens)


@pytest.mark.parametrize(
    ("name", "api", "host", "variable", "window"),
    [
        ("gpt-6-astra", "responses", "api.openai.com", "OPENAI_API_KEY", 1_050_000),
        ("gemini-3.6-flash", "openai", "generativelanguage.googleapis.com", "GEMINI_API_KEY", 1e6),
        ("deepseek-flash", "openai", "api.deepseek.com", "DEEPSEEK_API_KEY", 1e6),
        ("glm-4.7", "openai", "api.z.ai", "ZAI_API_KEY", 200_000),
        ("qwen-plus", "openai", "dashscope-intl.aliyuncs.com", "DASHSCOPE_API_KEY", 1e6),
        ("mistral-large-4", "openai", "api.mistral.ai", "MISTRAL_API_KEY", 2**20),
        (
            "openrouter/anthropic/claude-sonnet-4.6",
            "openai",
            "openrouter.ai",
            "OPENROUTER_API_KEY",
            1e6,
        ),
    ],
)
def test_one_line_finds_the_address_key_window_and_price(
    monkeypatch, name, api, host, variable, window
):
    spec = ModelSpec(name=name)
    monkeypatch.setenv("OPENAI_API_KEY" if api == "openai" else "ZAI_API_KEY", "another vendor's")
    with pytest.raises(InputError, match=f"Set {variable},"):
        credentials(spec)
    monkeypatch.setenv(variable, "its own")
    assert (credentials(spec).host, credentials(spec).key) == (host, "its own")
    assert variable in variables_of(spec)
    route = route_of(spec)
    assert (route.spec.api, route.spec.name) == (api, name.removeprefix("openrouter/"))
    assert listed_window(route) == window
    assert find_price(spec, None).cost(Usage(input=1000, output=1000)) > 0


@pytest.mark.parametrize("name", ["glm-4.7", "gpt-6-astra", "openrouter/anthropic/claude-x"])
def test_an_own_address_means_what_it_says(monkeypatch, name):
    def check(spec):
        route = route_of(spec)
        assert route.spec == spec.but(api="openai")
        assert (route.base_url, route.key_variables) == ("http://own.test/v1", ("OPENAI_API_KEY",))
        assert find_price(spec, None) is None

    check(ModelSpec(name=name, base_url="http://own.test/v1"))
    monkeypatch.setenv("OPENAI_BASE_URL", "http://own.test/v1")
    check(ModelSpec(name=name))


def test_only_a_closed_model_has_its_window_behind_any_address():
    def window(name):
        return listed_window(route_of(ModelSpec(name=name, base_url="http://own.test/v1")))

    assert (window("gpt-5.4"), window("gemini-3.1-pro-preview")) == (1_050_000, 1_000_000)
    assert (window("deepseek-flash"), window("gpt-oss-120b")) == (None, None)


def test_openrouters_own_models_keep_their_prefix():
    assert route_of(ModelSpec(name="openrouter/auto")).spec.name == "openrouter/auto"


@pytest.mark.parametrize(
    ("keys", "api"),
    [
        ({}, "responses"),
        ({"base_url": "https://eu.api.openai.com/v1"}, "responses"),
        ({"base_url": AZURE}, "responses"),
        ({"extra": {"service_tier": "flex", "reasoning": {"summary": "auto"}}}, "responses"),
        ({"api": "responses", "base_url": "http://own.test/v1"}, "responses"),
        ({"api": "openai"}, "openai"),
        ({"base_url": "https://lab.services.ai.azure.com/models"}, "openai"),
        ({"base_url": "https://api.openai.com.own.test/v1"}, "openai"),
        ({"extra": {"seed": 1}}, "openai"),
        ({"extra": {"reasoning_effort": "low"}, "base_url": AZURE}, "openai"),
        ({"extra": {"tool_choice": {"type": "function", "function": {"name": "bash"}}}}, "openai"),
    ],
    ids=str,
)
def test_responses_is_the_default_at_openai_and_azure_unless_the_task_needs_chat(keys, api):
    assert route_of(ModelSpec(name="gpt-5.4", **keys)).spec.api == api


def test_the_options_that_allow_responses_are_the_sdks():
    assert ResponseCreateParamsBase.__annotations__.keys() >= RESPONSES_OPTIONS


@pytest.mark.parametrize("name", ["max_output_tokens", "input", "previous_response_id"])
def test_extra_cannot_get_round_the_meter_in_responses(name):
    with pytest.raises(InputError, match=f"model.extra.{name}"):
        check_extra(ModelSpec(name="gpt-5.4", api="responses", extra={name: 1}))


@pytest.mark.parametrize(
    "name",
    [
        "anthropic/claude-sonnet-5.6",
        "openrouter/anthropic/claude-sonnet-5.6:nitro",
        "us.anthropic.claude-sonnet-5-6-20261221-v1:0",
        "arn:aws:bedrock:us-east-1:1:inference-profile/global.anthropic.claude-sonnet-5-6",
        "claude-sonnet-5-6@20261221",
    ],
)
def test_claude_is_known_under_the_names_of_clouds_and_routers(name):
    plain = profile_of("claude-sonnet-5-6")
    assert (profile_of(name).limits, profile_of(name).thinks_adaptively) == (plain.limits, True)
    assert input_price(name=name, base_url="http://proxy.test") == 2


def test_a_cloud_charges_more_in_one_region_than_globally(monkeypatch):
    assert input_price(name="global.anthropic.claude-sonnet-4-6", api="bedrock") == 3
    assert input_price(name="us.anthropic.claude-sonnet-4-6", api="bedrock") == 3.3
    assert (
        input_price(name="arn:aws:bedrock:::application-inference-profile/x", api="bedrock") is None
    )
    for region, price in (("global", 2), ("us-east5", 2.2)):
        monkeypatch.setenv("CLOUD_ML_REGION", region)
        assert input_price(name="claude-sonnet-5-6", api="vertex") == price


def test_qwens_price_rises_with_the_prompt_and_is_unknown_when_it_thinks():
    assert input_price(name="qwen-plus") == 0.4
    assert input_price(name="qwen-plus", tokens=300_000) == 1.2
    assert input_price(name="qwen-plus", extra={"enable_thinking": True}) is None
