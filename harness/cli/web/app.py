"""Defines the dashboard's routes."""

import json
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

from harness.cli.web import adding, stream
from harness.cli.web.api import VIEWS, Params, View
from harness.cli.web.deciding import Action, decide_item, decide_task
from harness.cli.web.rendering import API, Layout, render_error, render_json, render_page
from harness.model.base import documents
from harness.model.base.errors import BadInput, HarnessError, explain_os_error
from harness.model.base.pictures import detect_image_suffix
from harness.model.records.events import Entry
from harness.project.active_run import find_active_run
from harness.project.project import Project
from harness.tasks import inbox
from harness.tasks.rewrites import TargetWatch
from harness.tools.archive.artifacts import read_artifact

_LARGEST_BODY = 2**20


class Dashboard:
    def __init__(self, project: Project, is_closing: Callable[[], bool]) -> None:
        self._repository, self._home, self._is_closing = project.repository, project.home, is_closing
        self._server = project.ledger.database if project.is_shared else None
        self._watch = TargetWatch()

    def build_app(self) -> Starlette:
        routes = [
            Route("/", partial(self._serve_page, VIEWS[0])),
            *(Route(view.path, partial(self._serve_page, view)) for view in VIEWS),
            *(Route(API + view.path, partial(self._serve_json, view)) for view in VIEWS),
            *(Route(f"{root}/artifacts/{{id}}", self._serve_artifact) for root in ("", API)),
            Route(f"{API}/run", self._serve_run),
            Route(f"{API}/events", self._events),
            Route(f"{API}/tasks", self._serve_new_task, methods=["POST"]),
            Route(f"{API}/tasks/{{id}}/{{verb}}", partial(self._serve_decision, decide_task), methods=["POST"]),
            Route(f"{API}/inbox/{{id:path}}/{{verb}}", partial(self._serve_decision, decide_item), methods=["POST"]),
            Mount("/static", StaticFiles(directory=Path(__file__).with_name("static"))),
        ]
        handlers = dict.fromkeys((HarnessError, HTTPException, OSError, Exception), self._serve_error)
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

    def _serve_page(self, view: View, request: Request) -> Response:
        with self._open_project() as project:
            layout = _read_layout(project)  # First, so that the page hears of any event that it does not show.
            return render_page(request, view.name, layout, data=view.read(project, _parse_request(request)))

    def _serve_json(self, view: View, request: Request) -> Response:
        with self._open_project() as project:
            return render_json(view.read(project, _parse_request(request)))

    def _serve_run(self, _: Request) -> Response:
        """Say whether a run is alive. A page must ask, since one that is killed records no event."""
        with self._open_project() as project:
            return render_json({"active": _is_run_active(project)})

    def _serve_artifact(self, request: Request) -> Response:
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

    async def _serve_decision(
        self, decide: Callable[[Project, str, str, Action], object], request: Request
    ) -> Response:
        body = await _read_body(request, _LARGEST_BODY)
        written = documents.parse(body or b"{}", "request.json", "request")
        action = documents.validate(Action, written, "the request", "request")

        def act() -> Response:
            with self._open_project() as project:
                return render_json(decide(project, request.path_params["id"], request.path_params["verb"], action))

        return await run_in_threadpool(act)

    async def _serve_new_task(self, request: Request) -> Response:
        body = await _read_body(request, adding.LARGEST_REQUEST)

        def add() -> Response:
            try:  # With its files it may be larger than any document.
                written = json.loads(body)
                json.dumps(written, ensure_ascii=False).encode()
            except (ValueError, RecursionError):
                raise BadInput(
                    "request.invalid", "the request is not JSON in UTF-8.", "send an `api-new-task`"
                ) from None
            new = documents.validate(adding.NewTask, written, "the request", "request")
            with self._open_project() as project:
                return render_json(adding.add_new_task(project, new))

        return await run_in_threadpool(add)

    def _serve_error(self, request: Request, error: Exception) -> Response:
        layout = None
        with suppress(HarnessError, OSError), self._open_project() as project:
            layout = _read_layout(project)
        return render_error(request, _explain_error(request, error), layout)


async def _read_body(request: Request, limit: int) -> bytes:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > limit:
            raise BadInput("web.too-large", f"the request is over {limit >> 20} MiB.", "send less")
    return bytes(body)


def _explain_error(request: Request, error: Exception) -> HarnessError:
    match error:
        case HarnessError():
            return error
        case HTTPException(status_code=405):
            return BadInput("web.method", f"{request.method} does not apply here.", "GET reads, and POST decides")
        case HTTPException():
            return BadInput("web.unknown", "there is nothing at this address.", "start again from the first page")
        case OSError():
            return explain_os_error(error)
    traceback.print_exception(error)
    return HarnessError("bug", f"a bug in harness: {error!r}.", "`harness serve` has printed where")


def _parse_request(request: Request) -> Params:
    given = {name: value for name, value in request.query_params.items() if value}
    return documents.validate(Params, given | request.path_params, "", "request")


def _read_layout(project: Project) -> Layout:
    name = project.repository.top.name
    with project.ledger.read() as reader:
        target, seq, waiting = reader.setting("target"), reader.head()[0], inbox.count_items(reader)
    return Layout(name, target, seq, waiting, project.is_shared, _is_run_active(project))


def _is_run_active(project: Project) -> bool:
    return find_active_run(project.repository, project.ledger.database) is not None
