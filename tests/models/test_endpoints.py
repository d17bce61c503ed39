"""Finding the server, the key and the model's limits."""

import socket
import subprocess
import sys
from pathlib import Path

import pytest

from orchestrator.errors import InputError
from orchestrator.models import connect, credentials, transport
from orchestrator.models.base import ModelLimits, Rejected
from orchestrator.models.endpoint import Endpoint
from orchestrator.models.profiles import profile_of
from orchestrator.task.sections.model import ModelSpec
from tests.fakes import KEY, http_error
from tests.models.rig import anthropic_only, openai_only

CLAUDE = ModelSpec(name="claude-sonnet-5-6")


@pytest.mark.parametrize(
    ("keys", "variable"),
    [
        ({"name": "claude-sonnet-5-6"}, "ANTHROPIC_API_KEY"),
        ({"name": "gpt-5.4"}, "OPENAI_API_KEY"),
        ({"name": "qwen3", "base_url": "http://vllm.test/v1", "api_key_env": "NO_SUCH"}, "NO_SUCH"),
    ],
)
def test_a_missing_key_names_the_variable_to_set(keys, variable):
    with pytest.raises(InputError, match=f"Set {variable},"):
        credentials(ModelSpec(**keys))


def test_a_key_comes_from_the_environment_or_else_dot_env_and_is_never_shown(monkeypatch):
    Path(".env").write_text("ANTHROPIC_AUTH_TOKEN=from-the-file\n")
    assert credentials(CLAUDE).key == "from-the-file"
    monkeypatch.setenv("ANTHROPIC_API_KEY", "from-the-shell\n")
    assert credentials(CLAUDE).key == "from-the-shell"
    assert "from-the-shell" not in repr(credentials(CLAUDE))


@pytest.mark.parametrize(
    ("variable", "value"),
    [
        ("ANTHROPIC_API_KEY", "sk-ant-…"),
        ("ANTHROPIC_BASE_URL", "proxy.test:8000"),
        ("ANTHROPIC_BASE_URL", "http://proxy.test:port"),
    ],
)
def test_a_mangled_variable_is_refused_by_name(monkeypatch, variable, value):
    monkeypatch.setenv(variable, value)
    with pytest.raises(InputError, match=f"^{variable}"):
        credentials(CLAUDE)


async def test_a_named_variable_wins_over_the_usual_one(rig, monkeypatch):
    rig.provider.key = "the-other-key"
    monkeypatch.setenv("VLLM_KEY", "the-other-key")
    rig.connect(api_key_env="VLLM_KEY")
    assert (await rig.ask()).reply.text == "Fine."


async def test_an_own_server_needs_no_key_and_one_address_suits_both_apis(rig, monkeypatch):
    for name in rig.provider.env:
        monkeypatch.delenv(name)
    rig.connect(base_url=f"{rig.provider.url}/v1/")
    with pytest.raises(Rejected, match="No key was sent"):
        await rig.ask()
    rig.provider.key = None
    assert (await rig.ask()).reply.text == "Fine."


def test_checking_a_task_imports_nothing_heavy():
    program = """
import sys
from orchestrator.models import cache_ttl, credentials, prices
from orchestrator.task.sections.model import ModelSpec
spec = ModelSpec(name="claude-sonnet-5-6", base_url="http://proxy.test")
credentials(spec), prices.find_price(spec, cache_ttl(spec, True))
print(*{"anthropic", "openai", "httpx2", "genai_prices"} & sys.modules.keys())
"""
    root = Path(__file__).parents[2]
    assert subprocess.check_output([sys.executable, "-c", program], cwd=root).strip() == b""


async def test_the_window_comes_from_the_server_unless_the_task_gives_one(rig):
    rig.provider.window = 12_345
    assert (await rig.model.limits()).context_window == 12_345
    assert (await rig.connect(context_window="8k").limits()).context_window == 8000


async def test_a_bad_key_is_found_before_anything_is_spent(rig):
    rig.provider.key = "another"
    with pytest.raises(Rejected, match="_API_KEY"):
        await rig.connect(context_window="8k").limits()


async def test_the_window_is_read_from_each_servers_list_of_models(rig):
    model = rig.connect(name="mine")
    rig.provider.pages["/v1/models/mine"] = http_error(404)
    other = {"id": "other", "max_model_len": 1}
    for listed, limits in [
        ([other, {"id": "mine", "max_model_len": 4096}], ModelLimits(4096)),
        ([{"id": "m.gguf", "meta": {"n_ctx": 2048, "n_ctx_train": 8192}}], ModelLimits(2048)),
        ([{"id": "m.gguf", "meta": {"n_ctx_train": 8192}}], ModelLimits()),
        ([{"context_length": 9, "top_provider": {"max_completion_tokens": 3}}], ModelLimits(9, 3)),
        ([other, other], ModelLimits()),
        ([{"id": "mine", "max_model_len": "big"}, None], ModelLimits()),
        ("nonsense", ModelLimits()),
    ]:
        rig.provider.pages["/v1/models"] = {"data": listed}
        assert await model.limits() == limits, listed


@anthropic_only
async def test_a_proxy_that_cannot_say_leaves_what_is_known_of_claude(rig):
    for page in (http_error(404), http_error(403), http_error(500), "Welcome", {"id": "x"}):
        rig.provider.pages = {"/v1/models": page, "/v1/models/claude-sonnet-5-6": page}
        assert await rig.model.limits() == ModelLimits(1_000_000, 128_000)


@openai_only
async def test_a_server_that_never_answers_does_not_hold_up_the_start(rig, monkeypatch):
    monkeypatch.setattr(transport, "LOOKUP_SECONDS", 0.1)
    with socket.create_server(("127.0.0.1", 0)) as deaf:
        model = rig.connect(base_url=f"http://127.0.0.1:{deaf.getsockname()[1]}/v1")
        assert await model.limits() == ModelLimits()


@anthropic_only
async def test_a_retired_model_is_refused(rig):
    rig.provider.pages["/v1/models/claude-sonnet-5-6"] = {"lifecycle": "retired"}
    rig.provider.pages["/v1/models"] = http_error(404)
    with pytest.raises(Rejected, match="retired"):
        await rig.model.limits()


async def test_the_vendor_itself_is_believed_that_a_model_does_not_exist(api, provider):
    provider.models = ["another"]
    spec = CLAUDE if api == "anthropic" else ModelSpec(name="gpt")
    url = provider.url if api == "anthropic" else f"{provider.url}/v1"
    model = connect(spec, long_pauses=False, endpoint=Endpoint(url, True, "KEY", KEY))
    with pytest.raises(Rejected, match=r"Check model\.name"):
        await model.limits()
    await model.close()


def test_only_claude_has_limits_offline():
    assert profile_of("claude-haiku-4-5-20251001").limits == ModelLimits(200_000, 64_000)
    assert profile_of("claude-opus-6").limits == ModelLimits(1_000_000, 128_000)
    assert profile_of("qwen3").limits == ModelLimits()
