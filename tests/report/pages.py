"""Reads pages without a browser."""

import html
import json
import re

from orchestrator.report.write import write_report

MARKUP = "</script></title></pre><!--<img src=x onerror=alert(1)>{{ 7*7 }}"


def report(folder):
    return write_report(folder).read_text()


def words(page):
    """The text that a reader could see, on one line."""
    page = re.sub(r"<(script|style)\b.*?</\1>", "", page, flags=re.S)
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", page)).split())


def transcripts(page):
    return json.loads(re.search(r'id="transcript-data">(.*?)</script>', page, re.S)[1])
