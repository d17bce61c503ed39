"""What a model's tokens cost. Prices are looked up once, and are plain floats from then on."""

import difflib
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from orchestrator.messages import Usage
from orchestrator.models.base import Ttl
from orchestrator.models.endpoint import cloud_of, route_of
from orchestrator.models.listings import find_listing
from orchestrator.models.profiles import claude_name
from orchestrator.models.vendors import Vendor, vendors
from orchestrator.models.wire import REPRICING
from orchestrator.task.sections.model import ModelSpec

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice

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
    if price := spec.price:
        return _fixed((_tier(price.input, price.output, price.cache_read, price.cache_write, ttl),))
    if REPRICING & spec.extra.keys():
        return None
    claude = claude_name(spec.name)
    anthropic = vendors()["anthropic"]
    if cloud := cloud_of(spec):
        table = _vendors_price(anthropic, claude, spec, ttl) if claude else None
        return table and _scaled(table, cloud.premium(spec.name))
    route = route_of(spec)
    # A name alone says nothing of who serves an open model. Claude behind a proxy is still Claude.
    if route.vendor:
        table = _vendors_price(route.vendor, route.spec.name, spec, ttl)
    elif route.base_url.startswith("https"):
        table = _listed_prices(find_listing(spec.name, None, route.base_url), ttl)
    else:
        table = None
    return table or (_vendors_price(anthropic, claude, spec, ttl) if claude else None)


def nearest_claude(name: str) -> str | None:
    """The priced model that a name may be a misspelling of."""
    known = vendors()["anthropic"].models.keys() - {name}
    return next(iter(difflib.get_close_matches(name, known, 1, 0.85)), None)


def _vendors_price(
    vendor: Vendor, name: str, spec: ModelSpec, ttl: Ttl | None
) -> PriceTable | None:
    own = vendor.listed(name)
    if not own.prices:
        return _listed_prices(find_listing(name, vendor.id), ttl)
    if any(map(spec.extra.get, own.repriced_by)):
        return None
    tiers = (_tier(p.input, p.output, p.cache_read, None, ttl, p.above) for p in own.prices)
    return _fixed(tuple(tiers))


def _fixed(sheet: Sheet) -> PriceTable:
    return PriceTable(lambda _: sheet, sheet)


def _scaled(table: PriceTable, factor: float) -> PriceTable:
    def scale(sheet: Sheet) -> Sheet:
        rates = ("input", "output", "cache_read", "cache_write")
        return tuple(replace(t, **{r: getattr(t, r) * factor for r in rates}) for t in sheet)

    return PriceTable(lambda at: scale(table.sheet_at(at)), scale(table.tiers))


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


def _listed_prices(model: "ModelInfo | None", ttl: Ttl | None) -> PriceTable | None:
    if model is None:
        return None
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
