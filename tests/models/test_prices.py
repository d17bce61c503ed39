from datetime import UTC, datetime, timedelta

import genai_prices
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrator.messages import Usage
from orchestrator.models.prices import find_price
from orchestrator.task.sections.model import ModelSpec

M = 1_000_000
DEEPSEEK = {"name": "deepseek-flash", "base_url": "https://api.deepseek.com"}
MIDNIGHT = datetime.now(UTC).replace(hour=0, minute=0)


def price(ttl=None, **keys):
    return find_price(ModelSpec.model_validate(keys), ttl)


def rates(tariff):
    kinds = ("input", "output", "cache_read", "cache_write")
    return [round(tariff.cost(Usage(**{kind: M})), 6) for kind in kinds]


def test_current_claude_models_have_a_price_that_follows_the_cache_lifetime():
    assert rates(price("5m", name="claude-sonnet-5-6")) == [2, 10, 0.1, 2.5]
    assert rates(price("1h", name="claude-opus-5-6-20261221")) == [4, 20, 0.2, 8]
    assert rates(price("1h", name="claude-haiku-4-5")) == [1, 5, 0.1, 2]


def test_the_tasks_own_price_wins_and_its_gaps_are_filled_on_the_dear_side():
    given = {"input": 3, "output": 7}
    assert rates(price("1h", name="claude-sonnet-5-6", price=given)) == [3, 7, 3, 6]
    assert rates(price(name="qwen3", price=given | {"cache_read": 0})) == [3, 7, 0, 3]


def test_claude_behind_a_proxy_keeps_its_price():
    proxied = price("5m", name="claude-haiku-4-5", base_url="https://proxy.test")
    assert rates(proxied) == [1, 5, 0.1, 1.25]


@pytest.mark.parametrize(
    "keys",
    [
        {"name": "claude-opus-9"},
        {"name": "no-such-model"},
        {"name": "deepseek-flash", "base_url": "http://vllm.test:8000/v1"},
        {"name": "deepseek-flash", "base_url": "https://vllm.test/v1"},
        {"name": "text-embedding-3-small"},
        {"name": "claude-opus-5-6", "extra": {"speed": "fast"}},
    ],
    ids=str,
)
def test_an_unknown_price_is_none(keys):
    assert price(**keys) is None


def test_an_own_server_named_in_the_environment_gets_no_vendors_price(monkeypatch):
    assert price(name="gpt-5.4") is not None
    monkeypatch.setenv("OPENAI_BASE_URL", "http://vllm.test/v1")
    assert price(name="gpt-5.4") is None


@pytest.mark.parametrize("keys", [{"name": "claude-haiku-5-5"}, {"name": "gpt-5.4"}, DEEPSEEK])
def test_costs_agree_with_the_library_across_tiers_and_hours(keys):
    tariff = price(**keys)
    for context in (60_000, 100_000, 100_001, 400_000):
        for at in (MIDNIGHT, MIDNIGHT + timedelta(hours=2)):
            theirs = genai_prices.calc_price(
                genai_prices.Usage(
                    input_tokens=context, cache_read_tokens=50_000, output_tokens=900
                ),
                keys["name"],
                genai_request_timestamp=at,
            )
            ours = tariff.cost(Usage(context - 50_000, 50_000, 0, 900), at)
            assert ours == pytest.approx(float(theirs.total_price))


def test_the_bound_leaves_out_prices_that_have_been_superseded():
    # Sonnet 4.6 once cost double past 200K.
    assert price("5m", name="claude-sonnet-4-6").max_cost(M, 0) == pytest.approx(3.75)


counts = st.integers(0, 120_000)


@settings(derandomize=True, deadline=None, database=None)
@given(
    keys=st.sampled_from([{"name": "claude-haiku-5-5"}, {"name": "claude-opus-5-6"}, DEEPSEEK]),
    ttl=st.sampled_from([None, "5m", "1h"]),
    usage=st.builds(Usage, counts, counts, counts, counts),
    hour=st.integers(0, 23),
    more=counts,
)
def test_no_request_costs_more_than_its_bound_which_only_grows(keys, ttl, usage, hour, more):
    tariff = price(ttl, **keys)
    bound = tariff.max_cost(usage.context, usage.output)
    assert tariff.cost(usage, MIDNIGHT + timedelta(hours=hour)) <= bound * (1 + 1e-12)
    assert bound <= tariff.max_cost(usage.context + more, usage.output)
    assert bound <= tariff.max_cost(usage.context, usage.output + more)
