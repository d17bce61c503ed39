"""Renders a report's template as a live page, or as only those parts that a browser lacks.

A page asks for its own address again and again, with `have`: the version of each part that it
shows. The server keeps nothing about any browser.
"""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from markupsafe import Markup
from starlette.responses import HTMLResponse, Response

from orchestrator.report.pages.base import environment, shell_of

TEMPLATES = Path(__file__).parent / "templates"
_LIVE = TEMPLATES / "live.html"


@dataclass(frozen=True)
class RenderedPart:
    """One part of a page, and the values that it was rendered from."""

    depends_on: tuple[object, ...]
    version: str
    html: Markup


PartCache = dict[str, RenderedPart]


class LivePage:
    """One answer to a browser. Give `render` to a report's page, and its result to `response`."""

    def __init__(self, have: str | None, cache: PartCache | None = None, **values: object) -> None:
        """`values` are added to the report's own."""
        self._have = None if have is None else have.split()
        self._cache = {} if cache is None else cache
        self._values = {"live": True, **values}
        self._has_news = False
        self._policy = ""

    def render(self, template: Path, /, has_charts: bool = False, **values: object) -> bytes:
        shell = shell_of(template, has_charts, _LIVE)
        self._policy = shell.policy
        if self._have is not None:
            shell = replace(shell, style=Markup(), script=Markup())
        ours = {"part": self._part, "page": template.name, "shell": shell}
        page = environment(TEMPLATES, template.parent).get_template(_LIVE.name)
        return page.render(values | self._values | ours).encode(errors="replace")

    def is_current(self, *depends_on: object) -> bool:
        """Of a page in one part: whether the browser has what these values would give."""
        part = self._cache.get("page")
        return bool(part and part.depends_on == depends_on and part.version in (self._have or ()))

    def response(self, page: bytes, status: int = 200) -> Response:
        if self._have is not None and not self._has_news:
            return Response(status_code=204)
        policy = f"{self._policy}; frame-ancestors 'none'"
        return HTMLResponse(page, status, {"Content-Security-Policy": policy})

    def _part(self, name: str, *depends_on: object, caller: Callable[[], Markup]) -> Markup:
        """A part that names nothing that it depends on is rendered every time."""
        part = self._cache.get(name)
        if not (part and depends_on and part.depends_on == depends_on):
            html = caller()
            version = f"{name}.{zlib.crc32(html.encode(errors='replace')):x}"
            whole = Markup('<div data-part="{}" data-version="{}">{}</div>')
            part = RenderedPart(depends_on, version, whole.format(name, version, html))
            self._cache[name] = part
        if part.version in (self._have or ()):
            return Markup()
        self._has_news = True
        return part.html


def fragment(template: str, **values: object) -> Response:
    """The contents of a dialog."""
    html = environment(TEMPLATES).get_template(template).render(values)
    return HTMLResponse(html.encode(errors="replace"))
