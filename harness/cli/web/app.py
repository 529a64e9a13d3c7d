"""Defines the dashboard's routes."""

import re
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from harness.cli.web import stream
from harness.cli.web.api import VIEWS, Action, Asked, View, decide_item, decide_task
from harness.cli.web.rendering import API, Frame, as_json, as_page, error_response
from harness.model.base import documents
from harness.model.base.errors import BadInput, Broken, HarnessError
from harness.model.base.pictures import detect_image_suffix
from harness.model.records.events import Entry
from harness.project.project import Project
from harness.tasks import inbox
from harness.tasks.rewrites import TargetWatch
from harness.tools.archive.forgetting import read_artifact

_LARGEST_BODY = 2**20


class Site:
    def __init__(self, project: Project, is_closing: Callable[[], bool]) -> None:
        self._repository, self._home, self._is_closing = project.repository, project.home, is_closing
        self._server = project.ledger.database if project.is_shared else None
        self._watch = TargetWatch()

    def application(self) -> Starlette:
        routes = [
            Route("/", partial(self._page, VIEWS[0])),
            *(Route(view.path, partial(self._page, view)) for view in VIEWS),
            *(Route(API + view.path, partial(self._json, view)) for view in VIEWS),
            *(Route(f"{root}/artifacts/{{id}}", self._artifact) for root in ("", API)),
            Route(f"{API}/events", self._events),
            Route(f"{API}/tasks/{{id}}/{{verb}}", partial(self._act, decide_task), methods=["POST"]),
            Route(f"{API}/inbox/{{id:path}}/{{verb}}", partial(self._act, decide_item), methods=["POST"]),
            Mount("/static", StaticFiles(directory=Path(__file__).with_name("static"))),
        ]
        handlers = dict.fromkeys((HarnessError, HTTPException, OSError, Exception), self._failed)
        application = Starlette(routes=routes, exception_handlers=dict(handlers.items()))
        application.router.redirect_slashes = False
        return application

    @contextmanager
    def _open_project(self) -> Iterator[Project]:
        """Open the project afresh for a request, since the policy may have changed or the ledger been restored."""
        project = Project(self._repository, self._home, self._server)
        try:
            if not self._server:
                with suppress(HarnessError):  # The page itself says what is wrong.
                    self._watch.look(project, project.repository.objects.find(project.target_ref))
            yield project
        finally:
            if not self._server:
                project.ledger.database.close()

    def _page(self, view: View, request: Request) -> Response:
        with self._open_project() as project:
            frame = _read_frame(project)  # First, so that the page hears of any event that it does not show.
            return as_page(request, view.name, frame, it=view.read(project, _parse_request(request)))

    def _json(self, view: View, request: Request) -> Response:
        with self._open_project() as project:
            return as_json(view.read(project, _parse_request(request)))

    def _artifact(self, request: Request) -> Response:
        """Serve an artifact.

        All but pictures and archives is plain text, so nothing that an agent wrote is ever run.
        """
        with self._open_project() as project:
            data = read_artifact(project.ledger, name := _parse_request(request).id)
        if data.startswith(b"PK\x03\x04"):
            download = {"Content-Disposition": f'attachment; filename="{name[:12]}.zip"'}
            return Response(data, media_type="application/zip", headers=download)
        if suffix := detect_image_suffix(data):
            return Response(data, media_type=f"image/{suffix[1:]}", headers={"Cache-Control": "private, max-age=3600"})
        return Response(data, media_type="text/plain")

    def _events(self, request: Request) -> Response:
        def read(after: int) -> list[Entry]:
            with self._open_project() as project, project.ledger.read() as reader:
                return reader.entries(after=after, limit=stream.BATCH)

        given = request.headers.get("last-event-id") or request.query_params.get("after")
        if given and not re.fullmatch(r"[0-9]{1,18}", given):
            raise BadInput("request.invalid", f'after: "{given}" is not an event\'s number.', "give a `seq`, or 0")
        with self._open_project() as project, project.ledger.read() as reader:
            head = reader.head()[0]
        events = stream.stream_events(read, min(int(given or head), head), self._is_closing)
        return StreamingResponse(events, media_type="text/event-stream", headers={"X-Accel-Buffering": "no"})

    async def _act(self, decide: Callable[[Project, str, str, Action], object], request: Request) -> Response:
        body = b""
        async for chunk in request.stream():
            if len(body := body + chunk) > _LARGEST_BODY:
                raise BadInput("web.too-large", "the request is over 1 MiB.", "send less")
        written = documents.parse(body or b"{}", "request.json", "request")
        action = documents.validate(Action, written, "the request", "request")

        def act() -> Response:
            with self._open_project() as project:
                return as_json(decide(project, request.path_params["id"], request.path_params["verb"], action))

        return await run_in_threadpool(act)

    def _failed(self, request: Request, error: Exception) -> Response:
        frame = None
        with suppress(HarnessError, OSError), self._open_project() as project:
            frame = _read_frame(project)
        return error_response(request, _explain_error(request, error), frame)


def _explain_error(request: Request, error: Exception) -> HarnessError:
    match error:
        case HarnessError():
            return error
        case HTTPException(status_code=405):
            return BadInput("web.method", f"{request.method} does not apply here.", "GET reads, and POST decides")
        case HTTPException():
            return BadInput("web.unknown", "there is nothing at this address.", "start again from the inbox")
        case OSError():
            return Broken("system", f"{error}.", "put that right, and try again")
    traceback.print_exception(error)
    return HarnessError("bug", f"a bug in harness: {error!r}.", "`harness serve` has printed where")


def _parse_request(request: Request) -> Asked:
    given = {name: value for name, value in request.query_params.items() if value}
    return documents.validate(Asked, given | request.path_params, "", "request")


def _read_frame(project: Project) -> Frame:
    name = project.repository.top.name
    with project.ledger.read() as reader:
        return Frame(name, reader.setting("target"), reader.head()[0], inbox.count_items(reader), project.is_shared)
