"""Reads the table of vendors, vendors.toml."""

import re
from functools import cache
from pathlib import Path

import msgspec
from msgspec import Struct

from orchestrator.models.wire import Json
from orchestrator.task.sections.model import ApiFamily


class ListedPrice(Struct, frozen=True, forbid_unknown_fields=True):
    """US dollars per million tokens, for a request whose prompt is `above` that many."""

    input: float
    output: float
    cache_read: float
    above: int = -1


class ListedModel(Struct, frozen=True, forbid_unknown_fields=True):
    """What genai-prices lacks of one model."""

    window: int | None = None
    prices: tuple[ListedPrice, ...] = ()
    repriced_by: tuple[str, ...] = ()  # fields of `extra` with which the prices do not hold


class Vendor(Struct, frozen=True, forbid_unknown_fields=True):
    """One row of the table."""

    hosts: str  # a pattern for the end of its host names
    id: str = ""  # the row's key, which is also its name in genai-prices
    api: ApiFamily = "openai"
    names: str = ""  # a pattern for the names that lead to it
    prefix: str = ""  # a pattern for the part of such a name that is not sent
    base_url: str = ""
    url_variable: str = ""  # for another of its addresses, or a proxy in front of it
    key_variables: tuple[str, ...] = ()
    extra: Json = {}  # beneath the task's own, where the name led to it
    knows_its_models: bool = False  # its 404 for a model means that there is none
    serves_responses: bool = False
    is_only_source: bool = False  # its models have the same window behind any proxy
    window: int | None = None  # the least that its models have
    models: dict[str, ListedModel] = {}

    def listed(self, name: str) -> ListedModel:
        return self.models.get(re.sub(r"-\d{8}$", "", name.lower()), ListedModel())


@cache
def vendors() -> dict[str, Vendor]:
    text = Path(__file__).with_suffix(".toml").read_bytes()
    rows = msgspec.toml.decode(text, type=dict[str, Vendor])
    return {id: msgspec.structs.replace(row, id=id) for id, row in rows.items()}


def vendor_named(model: str, api: ApiFamily) -> Vendor | None:
    rows = (row for row in vendors().values() if row.names and row.api == api)
    return next((row for row in rows if re.search(row.names, model)), None)


def vendor_at(host: str) -> Vendor | None:
    rows = vendors().values()
    return next((row for row in rows if re.search(rf"(^|\.)({row.hosts})$", host)), None)
