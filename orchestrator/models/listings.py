"""Finds a model in genai-prices' bundled data, which takes a quarter of a second to import."""

from typing import TYPE_CHECKING

from orchestrator.models.endpoint import Route
from orchestrator.models.vendors import vendor_named

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo


def find_listing(name: str, seller: str | None, url: str | None = None) -> "ModelInfo | None":
    """The seller is given by its id, or else by its address."""
    from genai_prices.data_snapshot import get_snapshot

    try:
        return get_snapshot().find_provider_model(name, None, seller, url)[1]
    except LookupError:
        return None


def listed_window(route: Route) -> int | None:
    """A name alone says nothing of the window that an open model is served with."""
    name = route.spec.name
    maker = vendor_named(name, route.spec.api_family)
    vendor = maker if maker and maker.is_only_source else route.vendor
    if vendor is None:
        return None
    if window := vendor.listed(name).window:
        return window
    listing = find_listing(name, vendor.id)
    return (listing and listing.context_window) or vendor.window
