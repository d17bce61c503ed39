"""The body that each kind of webhook takes, and which kind a URL is."""

import html
import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qs, urlsplit

from orchestrator.settings import WebhookFormat

SCHEMA = 1
# Characters. At four bytes each this fits ntfy's 4,096 bytes, and escaped it fits Discord's 2,000.
LONGEST_TEXT = 500
_DISCORD_HOST = re.compile(r"(.+\.)?discord(app)?\.com")
_DISCORD_MARKUP = re.compile(r"[\\*_~`|\[\]<>#@:]")
_NO_LINK_PREVIEWS = 1 << 2
_NTFY_TEMPLATE_KEYS = {"x-template", "template", "tpl"}


@dataclass(frozen=True)
class Notice:
    """What a webhook is told. `text` is one line of at most LONGEST_TEXT characters, unescaped."""

    event: str
    name: str
    text: str
    run: dict[str, Any] | None


@dataclass(frozen=True)
class WebhookBody:
    """A notice as it is posted."""

    content_type: str
    data: bytes


def format_of(url: str) -> WebhookFormat:
    """The format that a URL's service takes. Raises ValueError if the URL cannot be read."""
    parts = urlsplit(url)
    host = parts.hostname or ""
    # Discord's address for Slack's messages, and ntfy's templates, both read the JSON.
    if _DISCORD_HOST.fullmatch(host) and not parts.path.rstrip("/").endswith("/slack"):
        return "discord"
    if host == "ntfy.sh" and not _NTFY_TEMPLATE_KEYS & parse_qs(parts.query).keys():
        return "ntfy"
    return "json"


def _as_json(fields: dict[str, Any]) -> WebhookBody:
    text = json.dumps(fields, ensure_ascii=False, separators=(",", ":"), allow_nan=False)
    return WebhookBody("application/json", text.encode())


def _for_programs_and_slack(notice: Notice) -> WebhookBody:
    # Unescaped, Slack would take <!channel> in a scorer's output for a call to everyone.
    text = html.escape(notice.text, quote=False)
    head = {"schema": SCHEMA, "event": notice.event, "name": notice.name}
    return _as_json(head | {"text": text, "run": notice.run})


def _for_discord(notice: Notice) -> WebhookBody:
    # Escaping keeps [words](address) from becoming a link. Only allowed_mentions stops a ping.
    content = _DISCORD_MARKUP.sub(r"\\\g<0>", notice.text)
    return _as_json(
        {"content": content, "allowed_mentions": {"parse": []}, "flags": _NO_LINK_PREVIEWS}
    )


def _for_ntfy(notice: Notice) -> WebhookBody:
    # No header is set, since it would override a title or priority given in the URL.
    return WebhookBody("text/plain; charset=utf-8", notice.text.encode())


BODIES: dict[WebhookFormat, Callable[[Notice], WebhookBody]] = {
    "json": _for_programs_and_slack,
    "discord": _for_discord,
    "ntfy": _for_ntfy,
}
