"""The shell that every page shares: one file, no network, and all text kept as text.

A template extends "base.html", and fills the blocks `title` and `body`. The policy allows only the
shell's own style sheet and script, so there can be no `style` attributes or inline handlers.

`orchestrate serve` shows the same templates, and then `live` is set. Inside
`{% call part(NAME, VALUES...) %}`, it renders again only when one of those values has changed.
"""

import base64
import hashlib
import io
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from functools import cache, lru_cache
from pathlib import Path

import msgspec
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from orchestrator.journal.confirmation import describe_scores
from orchestrator.journal.describe import describe_state, state_word
from orchestrator.report.charts.assets import chart_script, chart_style
from orchestrator.report.charts.figure import Chart
from orchestrator.support import units
from orchestrator.support.text import one_line, plural, printable

TEMPLATES = Path(__file__).parent / "templates"
_MOST_NESTING = 20

Renderer = Callable[..., bytes]  # `render`, or that of a live page


@dataclass(frozen=True)
class PageShell:
    """A page's style sheet and script, and the policy that allows only those."""

    style: Markup
    script: Markup
    policy: str


def render(template: Path, /, has_charts: bool = False, **values: object) -> bytes:
    """Fill a template, from any folder. A .css or .js file of the same name is embedded too."""
    page = environment(template.parent).get_template(template.name)
    written = io.BytesIO()  # piece by piece, since a long run's page would be copied several times
    page.stream(values, shell=shell_of(template, has_charts)).dump(written, "utf-8", "replace")
    return written.getvalue()


@cache
def shell_of(template: Path, has_charts: bool, live: Path | None = None) -> PageShell:
    """`live` is the template around a live page, whose script may ask the page's own server."""
    templates = [template, live] if live else [template]
    styles = [_asset(path.with_suffix(".css")) for path in (TEMPLATES / "base", *templates)]
    scripts = [_asset(path.with_suffix(".js")) for path in templates]
    style = "".join(styles) + (chart_style() if has_charts else "")
    script = chart_script() if has_charts else ""
    script += "".join(f"{{\n{one}}}\n" for one in scripts if one)  # blocks keep their names apart
    policy = (
        f"default-src 'none'; base-uri 'none'; form-action 'none'; img-src data:; "
        f"style-src {_digest(style)}; script-src {_digest(script)}"
    )
    return PageShell(Markup(style), Markup(script), policy + "; connect-src 'self'" * bool(live))


def _asset(path: Path) -> str:
    return path.read_text(encoding="utf-8") if path.exists() else ""


def _digest(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


def _draw(chart: Chart) -> Markup:
    template = environment().get_template("chart.html")
    return Markup(template.render(chart=chart))


def _script_json(data: object) -> Markup:
    """JSON that is safe inside a script element: with no "<", nothing can end it."""
    return Markup(msgspec.json.encode(data).replace(b"<", rb"\u003c").decode())


@lru_cache(maxsize=2000)  # a live page shows the same notes again at every step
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


def _whole_part(name: str, *depends_on: object, caller: Callable[[], Markup]) -> Markup:
    return caller()


@cache
def environment(*folders: Path) -> Environment:
    made = Environment(
        loader=FileSystemLoader([*folders, TEMPLATES]),
        auto_reload=False,
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_without_controls,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    made.filters |= {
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
        "state_word": state_word,
    }
    made.globals |= {"describe_state": describe_state, "gain_over": gain_over}
    made.globals |= {"live": None, "part": _whole_part}
    return made
