"""Discord and ntfy, as servers on loopback that enforce their rules."""

import asyncio
import base64
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from orchestrator.errors import InputError
from orchestrator.journal import events as e
from orchestrator.runner import webhook
from orchestrator.runner.webhook_formats import format_of
from orchestrator.settings import load_settings
from tests.fakes import KEY, http_error
from tests.schedule.rig import ONE_STEP

MARKUP = "@everyone <@&123> [log](https://example.invalid) **a_b** `x` \\ & é"


def discord(headers, data):
    """The message as people see it, or None where Discord answers 400."""
    body = json.loads(data) if headers["content-type"] == "application/json" else {}
    content = body.get("content", "")
    if not 0 < len(content.encode("utf-16-le")) // 2 <= 2000:
        return None
    may_ping = body.get("allowed_mentions", {"parse": ["everyone", "roles", "users"]})["parse"]
    return {
        "text": re.sub(r"\\([^A-Za-z0-9\s])", r"\1", content),
        "pings": re.findall(r"@everyone|@here|<@[&!]?\d+", content) if may_ping else [],
        "markup": re.findall(r"[*_~`|<\[]|://", re.sub(r"\\.", "", content)),
    }


def ntfy(headers, data):
    """A longer body would be an attachment, which a server refuses unless it is set up for them."""
    if len(data) >= 4096:
        return None
    is_markdown = headers["content-type"].startswith("text/markdown")
    return {"text": data.decode(), "pings": [], "markup": ["all"] * is_markdown}


class Service(BaseHTTPRequestHandler):
    def do_POST(self):
        data = self.rfile.read(int(self.headers["content-length"]))
        if shown := self.server.rules(self.headers, data):
            self.server.shown.append(shown)
            self.server.requests.append((self.path, self.headers))
        self.send_response(204 if shown else 400)
        self.end_headers()

    def log_message(self, *arguments):
        pass


@pytest.fixture(params=[discord, ntfy])
def service(request, lab, monkeypatch):
    with HTTPServer(("127.0.0.1", 0), Service) as server:
        server.rules, server.shown, server.requests = request.param, [], []
        server.url = f"http://me:a-password@127.0.0.1:{server.server_port}/topic?title=Runs"
        monkeypatch.setenv("ORCHESTRATE_WEBHOOK", server.url)
        monkeypatch.setenv("ORCHESTRATE_WEBHOOK_FORMAT", request.param.__name__.title())
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


def test_a_finished_run_is_shown_as_a_sentence(lab, service):
    lab.run(**ONE_STEP)
    (shown,) = service.shown
    assert shown["text"].startswith("run finished, because the step budget is spent. In all: ")
    ((path, headers),) = service.requests
    assert path == "/topic?title=Runs"
    assert headers["authorization"] == f"Basic {base64.b64encode(b'me:a-password').decode()}"


def test_words_from_outside_stay_text(lab, service):
    lab.run(lambda seen: http_error(400, f"{MARKUP} {KEY}"), **ONE_STEP)
    (shown,) = service.shown
    assert MARKUP in shown["text"]
    assert KEY not in shown["text"]
    assert shown["pings"] == shown["markup"] == []


@pytest.mark.parametrize("character", ["*", "\N{ROCKET}", "\ud800"])
def test_a_long_message_is_cut_to_fit(service, character):
    notice = webhook.not_started("naïve\r\nTitle: x", character * 9000)
    assert asyncio.run(webhook.post(service.url, load_settings().webhook_format, notice)) is None
    (shown,) = service.shown
    assert shown["text"].startswith("naïve Title: x did not start: ")
    assert shown["text"].endswith("…")


def test_the_scheduler_uses_the_format_too(lab, nights, service):
    lab.serve()
    scheduler = nights.scheduler(file := nights.task(**ONE_STEP))
    file.write_text("goal: [")
    asyncio.run(nights.at(1, "22:00", scheduler))
    assert service.shown[0]["text"].startswith(f"{file} did not start: ")


@pytest.mark.parametrize("service", [discord], indirect=True)
def test_the_wrong_format_is_a_warning_that_names_the_setting(lab, service, monkeypatch):
    monkeypatch.delenv("ORCHESTRATE_WEBHOOK_FORMAT")
    lab.run(**ONE_STEP)
    warning = lab.events(e.Warned)[-1].text
    assert "HTTP 400" in warning
    assert "ORCHESTRATE_WEBHOOK_FORMAT" in warning


@pytest.mark.parametrize(
    ("url", "format"),
    [
        ("https://discord.com/api/webhooks/1/token", "discord"),
        ("https://Canary.DiscordApp.com/api/v10/webhooks/1/token?thread_id=2", "discord"),
        ("https://discord.com/api/webhooks/1/token/slack?wait=true", "json"),
        ("https://discord.com.example.org/api/webhooks/1/token", "json"),
        ("https://notdiscord.com/api/webhooks/1/token", "json"),
        ("https://ntfy.sh/topic", "ntfy"),
        ("https://me:password@ntfy.sh:443/topic?priority=high", "ntfy"),
        ("https://ntfy.sh/topic?tpl=yes&m={{.text}}", "json"),
        ("https://example.org/ntfy.sh", "json"),
        ("https://hooks.slack.com/services/a/b/c", "json"),
    ],
)
def test_the_format_is_read_from_the_url(url, format):
    assert format_of(url) == format


def test_an_unknown_format_is_refused_with_the_choices(lab, monkeypatch):
    monkeypatch.setenv("ORCHESTRATE_WEBHOOK_FORMAT", "teams")
    with pytest.raises(InputError, match=r"WEBHOOK_FORMAT is 'teams'.*'json', 'discord' or 'ntfy'"):
        load_settings()
