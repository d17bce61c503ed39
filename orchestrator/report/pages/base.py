"""The shell that every page shares: one file, no network, and all text kept as text.

A template extends "base.html", and fills the blocks `title` and `body`. The policy allows only the
shell's own style sheet and script, so there can be no `style` attributes or inline handlers.
"""

import base64
import hashlib
from datetime import datetime
from functools import cache
from pathlib import Path

import msgspec
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from orchestrator.journal.confirmation import describe_scores
from orchestrator.journal.describe import describe_state
from orchestrator.report.charts.assets import chart_script, chart_style
from orchestrator.report.charts.figure import Chart
from orchestrator.support import units
from orchestrator.support.text import one_line, plural, printable

TEMPLATES = Path(__file__).parent / "templates"
_MOST_NESTING = 20


def render(template: Path, /, has_charts: bool = False, **values: object) -> bytes:
    """Fill a template, from any folder. A .css or .js file of the same name is embedded too."""
    style = _asset(TEMPLATES / "base.css") + _asset(template.with_suffix(".css"))
    script = _asset(template.with_suffix(".js"))
    if has_charts:
        style = style + chart_style()
        script = chart_script() + script
    policy = (
        f"default-src 'none'; base-uri 'none'; form-action 'none'; img-src data:; "
        f"style-src {_digest(style)}; script-src {_digest(script)}"
    )
    shell = {"style": Markup(style), "script": Markup(script), "policy": policy}
    page = _environment(template.parent).get_template(template.name)
    return page.render(values, shell=shell).encode(errors="replace")


def _asset(path: Path) -> str:
    return path.read_text(encoding="utf-8") if path.exists() else ""


def _digest(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


def _draw(chart: Chart) -> Markup:
    template = _environment(TEMPLATES).get_template("chart.html")
    return Markup(template.render(chart=chart))


def _script_json(data: object) -> Markup:
    """JSON that is safe inside a script element: with no "<", nothing can end it."""
    return Markup(msgspec.json.encode(data).replace(b"<", rb"\u003c").decode())


def markdown(note: str) -> Markup:
    """Headings, lists and code. All else stays text, so a note can load or link to nothing."""
    from markdown_it import MarkdownIt

    parser = MarkdownIt("zero", {"maxNesting": _MOST_NESTING})
    parser.enable(["heading", "list", "fence", "backticks"])
    text = printable(note)
    tokens = parser.parse(text)
    for token in tokens:
        if token.level >= _MOST_NESTING - 1:  # the parser drops whatever lies deeper
            return Markup("<pre>{}</pre>").format(text)
        token.hidden = False  # list items get paragraphs too, which keep their line breaks
        if token.type.startswith("heading"):
            token.tag = "h3"  # below the page's own headings
        elif token.type == "list_item_open" and token.info:
            token.attrSet("value", token.info)  # or a browser would renumber it
    return Markup(parser.renderer.render(tokens, parser.options, {}))


def _moment(time: datetime) -> str:
    return f"{time.astimezone():%Y-%m-%d %H:%M %Z}"


def gain_over(baseline: float | None, best: float | None) -> str:
    """As "21% higher" or "14x lower". Empty where a ratio would mean nothing."""
    if baseline is None or best is None or best == baseline or min(baseline, best) <= 0:
        return ""
    ratio = max(best, baseline) / min(best, baseline)
    size = (
        f"{ratio:,.1f}\N{MULTIPLICATION SIGN}"
        if ratio >= 2
        else f"{abs(best / baseline - 1) * 100:.3g}%"
    )
    return f"{size} {'higher' if best > baseline else 'lower'}"


def _without_controls(value: object) -> object:
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


@cache
def _environment(folder: Path) -> Environment:
    environment = Environment(
        loader=FileSystemLoader([folder, TEMPLATES]),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_without_controls,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "chart": _draw,
        "count": units.rough_count,
        "duration": units.rough_duration,
        "markdown": markdown,
        "moment": _moment,
        "money": units.rough_money,
        "one_line": one_line,
        "plural": plural,
        "score": units.format_score,
        "scores": describe_scores,
        "script_json": _script_json,
    }
    environment.globals |= {"describe_state": describe_state, "gain_over": gain_over}
    return environment
