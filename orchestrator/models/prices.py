"""What a model's tokens cost. Prices are looked up once, and are plain floats from then on."""

import difflib
import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from orchestrator.messages import Usage
from orchestrator.models.base import Ttl
from orchestrator.models.endpoint import base_url
from orchestrator.models.wire import REPRICING
from orchestrator.task.sections.model import ModelSpec, Price

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice

# List prices on 2026-12-25 of the models that genai-prices 0.4.0 lacks.
_RECENT = {
    "claude-opus-5-6": {"input": 4, "output": 20, "cache_read": 0.20},
    "claude-sonnet-5-6": {"input": 2, "output": 10, "cache_read": 0.10},
}
# A cache write, as a multiple of plain input, where no price is given for it.
_WRITE_PREMIUM = {"5m": 1.25, "1h": 2.0, None: 1.0}
# Charges that Usage has no count for.
_UNCOUNTED_CHARGES = ("requests_kcount", "output_reasoning_mtok", "output_citation_mtok")


@dataclass(frozen=True)
class Tier:
    """US dollars per million tokens, for all the tokens of a request whose prompt is `above`."""

    input: float
    output: float
    cache_read: float
    cache_write: float
    above: int = -1


Sheet = tuple[Tier, ...]  # from the shortest prompts up


@dataclass(frozen=True)
class PriceTable:
    """A model's prices, which may depend on the prompt's size and on the hour."""

    sheet_at: Callable[[datetime], Sheet]
    tiers: tuple[Tier, ...]  # of every sheet that can apply from now on

    def cost(self, usage: Usage, at: datetime | None = None) -> float:
        """In US dollars, for one request made now, or `at` another time."""
        sheet = self.sheet_at(at or datetime.now(UTC))
        tier = next(tier for tier in reversed(sheet) if usage.context > tier.above)
        return (
            usage.input * tier.input
            + usage.cache_read * tier.cache_read
            + usage.cache_write * tier.cache_write
            + usage.output * tier.output
        ) / 1e6

    def max_cost(self, input_tokens: int, output_tokens: int) -> float:
        """The most that a request of up to this size can cost, at any hour and in any cache."""
        return max(
            (
                input_tokens * max(tier.input, tier.cache_read, tier.cache_write)
                + output_tokens * tier.output
            )
            / 1e6
            for tier in self.tiers
            if input_tokens > tier.above
        )


def find_price(spec: ModelSpec, ttl: Ttl | None) -> PriceTable | None:
    """None where the price is unknown. May take a second, to import genai-prices."""
    if spec.price:
        return _flat(spec.price, ttl)
    if REPRICING & spec.extra.keys():
        return None
    if recent := _RECENT.get(re.sub(r"-\d{8}$", "", spec.name)):
        return _flat(Price.model_validate(recent), ttl)
    model = _listed_model(spec)
    return _listed_prices(model, ttl) if model else None


def nearest_claude(name: str) -> str | None:
    """The priced model that a name may be a misspelling of."""
    return next(iter(difflib.get_close_matches(name, _RECENT.keys() - {name}, 1, 0.85)), None)


def _flat(price: Price, ttl: Ttl | None) -> PriceTable:
    sheet = (_tier(price.input, price.output, price.cache_read, price.cache_write, ttl),)
    return PriceTable(lambda _: sheet, sheet)


def _tier(
    input: float,
    output: float,
    read: float | None,
    write: float | None,
    ttl: Ttl | None,
    above: int = -1,
) -> Tier:
    write = input * _WRITE_PREMIUM[ttl] if write is None else write
    return Tier(input, output, input if read is None else read, write, above)


def _listed_model(spec: ModelSpec) -> "ModelInfo | None":
    url = base_url(spec)
    # A name alone says nothing of who serves an open model. Claude behind a proxy is still Claude.
    sellers: list[tuple[str | None, str | None]] = [(None, url)] if url.startswith("https") else []
    if spec.name.startswith("claude-"):
        sellers.append(("anthropic", None))
    for provider, address in sellers:
        from genai_prices.data_snapshot import get_snapshot

        try:
            return get_snapshot().find_provider_model(spec.name, None, provider, address)[1]
        except LookupError:
            continue
    return None


def _listed_prices(model: "ModelInfo", ttl: Ttl | None) -> PriceTable | None:
    from genai_prices.types import StartDateConstraint

    now = datetime.now(UTC)
    possible = [] if isinstance(model.prices, list) else [model.prices]
    for entry in model.prices if isinstance(model.prices, list) else []:
        rule = entry.constraint
        if rule is None or (isinstance(rule, StartDateConstraint) and rule.active(now)):
            possible.clear()  # later entries win, and this one holds for good
        possible.append(entry.prices)
    sheets = {id(prices): _sheet(prices, ttl) for prices in possible}
    if not sheets or not all(sheets.values()):
        return None
    first = sheets[id(possible[0])]
    tiers = tuple(tier for sheet in sheets.values() for tier in sheet)
    return PriceTable(lambda at: sheets.get(id(model.get_prices(at)), first), tiers)


def _sheet(prices: "ModelPrice", ttl: Ttl | None) -> Sheet:
    """Empty where the listing does not price a request in full."""
    from genai_prices.types import TieredPrices

    write = prices.cache_write_1h_mtok if ttl == "1h" else prices.cache_write_mtok
    listed = (prices.input_mtok, prices.output_mtok, prices.cache_read_mtok, write)
    steps = {step.start for p in listed if isinstance(p, TieredPrices) for step in p.tiers}

    def rates(above: int) -> list[float | None]:
        found = [
            next((step.price for step in reversed(p.tiers) if step.start <= above), p.base)
            if isinstance(p, TieredPrices)
            else p
            for p in listed
        ]
        return [None if rate is None else float(rate) for rate in found]

    sheet = []
    for above in sorted({-1, *steps}):
        input, output, read, written = rates(above)
        if not input or not output or any(getattr(prices, name) for name in _UNCOUNTED_CHARGES):
            return ()
        sheet.append(_tier(input, output, read, written, ttl, above))
    return tuple(sheet)
