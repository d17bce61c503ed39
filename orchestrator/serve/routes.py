"""The server's addresses. They mirror the runs folder, so the reports' own links work unchanged.

A GET only reads. At an action's address it gives that action's form, and a POST carries it out.
"""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.gzip import GZipMiddleware
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from orchestrator.errors import InputError, OrchestrateError
from orchestrator.journal.folder import COMPARISON, REPORT, RunFolder
from orchestrator.serve.actions import ACTIONS, Answer, Form, RunView
from orchestrator.serve.listing import LiveListing
from orchestrator.serve.live_page import TEMPLATES, LivePage, fragment
from orchestrator.serve.pages.lessons import LessonPages
from orchestrator.serve.pages.overview import overview_page
from orchestrator.serve.pages.run import LiveRun
from orchestrator.serve.run_cache import RunCache
from orchestrator.support.text import printable

if TYPE_CHECKING:
    from orchestrator.serve.pages.comparison import LiveComparison

_CACHED_RUNS = 8  # whose whole history is kept in memory
_LARGEST_FORM = 1 << 20
_DIALOGS = ("reset", "stop", "resume", "edit-note", "branch")


def application(runs_dir: Path) -> Starlette:
    site = _Site(runs_dir)
    lessons = site.lessons
    routes = [
        Route("/", site.overview),
        Route("/index.html", site.overview),
        Route("/lessons", lambda request: lessons.page(request.query_params.get("have"))),
        Route("/approve-lesson", lambda request: lessons.approval_dialog(_query_form(request))),
        _action("/approve-lesson", lambda request, form: lessons.approve(form)),
        _action("/retire-lesson", lambda request, form: lessons.retire(form)),
        Route(f"/{{place:path}}/{REPORT}", site.report),
        Route("/{place:path}/results.{kind}", site.results),
        Route("/{place:path}/stretch", site.stretch),
        Route("/{place:path}/search", site.search),
        Route("/{place:path}/{action}", site.dialog),
        _action("/{place:path}/{action}", site.act),
    ]
    return Starlette(
        routes=routes,
        middleware=[Middleware(GZipMiddleware, compresslevel=1)],  # for a slow tunnel
        exception_handlers=dict.fromkeys([HTTPException, OrchestrateError, OSError], _problem),
    )


class _Site:
    """The handlers block, so the framework runs each in a thread."""

    def __init__(self, runs_dir: Path) -> None:
        self._runs_dir = runs_dir
        self._listing = LiveListing()
        self._runs = RunCache(LiveRun, _CACHED_RUNS)
        self._comparisons: dict[Path, LiveComparison] = {}
        self.lessons = LessonPages(runs_dir, self._listing)

    def overview(self, request: Request) -> Response:
        return overview_page(self._runs_dir, request.query_params.get("have"), self._listing)

    def report(self, request: Request) -> Response:
        query = request.query_params
        if comparison := self._comparison(request):
            return comparison.page(query.get("have"))
        with self._runs.open(self._folder(request)) as run:
            return run.page(query.get("have"), self._listing, query.get("attempts") == "all")

    def results(self, request: Request) -> Response:
        kind = request.path_params["kind"]
        if kind not in ("csv", "json") or not (comparison := self._comparison(request)):
            raise HTTPException(404)
        headers = {"Content-Disposition": "attachment"}
        return PlainTextResponse(comparison.data_file(f"results.{kind}"), headers=headers)

    def stretch(self, request: Request) -> Response:
        name = request.query_params.get("name", "")
        with self._runs.open(self._folder(request)) as run:
            return _json(run.stretch(name, _number(request, "since")))

    def search(self, request: Request) -> Response:
        query = request.query_params.get("query", "")
        with self._runs.open(self._folder(request)) as run:
            return _json(run.search(query, _number(request, "skip")))

    def dialog(self, request: Request) -> Response:
        action = request.path_params["action"]
        if action not in _DIALOGS:
            raise HTTPException(405 if action in ACTIONS else 404)
        with self._runs.open(self._folder(request)) as run:
            return fragment(f"dialogs/{action}.html", run=_view(run), form=_query_form(request))

    def act(self, request: Request, form: Form) -> Answer:
        if not (action := ACTIONS.get(request.path_params["action"])):
            raise HTTPException(404)
        with self._runs.open(self._folder(request)) as run:
            view = _view(run)
        return action(view, form)  # which may take a while, and must not hold up the page

    def _path(self, request: Request) -> Path:
        """NAME, or NAME/runs/ARM-1 in a comparison, and nothing that could lead elsewhere."""
        names = request.path_params["place"].split("/")
        is_plain = all(name and name[0] != "." and "\0" not in name for name in names)
        if not (is_plain and (len(names) == 1 or (len(names) == 3 and names[1] == "runs"))):
            raise HTTPException(404)
        return self._runs_dir.joinpath(*names)

    def _folder(self, request: Request) -> RunFolder:
        folder = RunFolder(self._path(request))
        if not folder.journal.is_file():
            raise HTTPException(404, f"There is no run {folder.name!r} in {self._runs_dir}.")
        return folder

    def _comparison(self, request: Request) -> "LiveComparison | None":
        path = self._path(request)
        if not (path / COMPARISON).is_file():
            return None
        from orchestrator.serve.pages.comparison import LiveComparison  # it imports SciPy

        return self._comparisons.setdefault(path, LiveComparison(path, self._listing))


def _view(run: LiveRun) -> RunView:
    return RunView(run.folder, run.history.state, run.history.status)


def _action(path: str, act: Callable[[Request, Form], Answer]) -> Route:
    async def handle(request: Request) -> Response:
        body = b""
        async for chunk in request.stream():
            if len(body := body + chunk) > _LARGEST_FORM:
                raise HTTPException(413, "The text is too long. Shorten it.")
        try:
            form = msgspec.json.decode(body or b"{}", type=Form, strict=False)
        except ValueError as error:
            raise InputError(f"The form cannot be read: {error}.") from None
        return _json(await run_in_threadpool(act, request, form))

    return Route(path, handle, methods=["POST"])


def _query_form(request: Request) -> Form:
    fields = {name: value for name, value in request.query_params.items() if name != "token"}
    try:
        return msgspec.convert(fields, Form, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"The address cannot be read: {error}.") from None


def _number(request: Request, name: str) -> int:
    try:
        return int(request.query_params.get(name, "0"))
    except ValueError:
        raise InputError(f"`{name}` in the address must be a whole number.") from None


def _json(data: object) -> Response:
    return Response(msgspec.json.encode(data), media_type="application/json")


def _problem(request: Request, error: Exception) -> Response:
    """As a page for a person who followed a link, and as plain text for a page's script."""
    status = 400
    text = printable(str(error))
    if isinstance(error, HTTPException):
        status = error.status_code
        text = "There is nothing at this address." if error.detail == "Not Found" else error.detail
    if "text/html" not in request.headers.get("accept", ""):
        return PlainTextResponse(text.encode(errors="replace"), status)
    page = LivePage(None, has_parts=True)  # it has none, so it follows nothing
    return page.response(page.render(TEMPLATES / "problem.html", text=text), status)
