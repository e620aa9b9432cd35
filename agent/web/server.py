"""The routes, and the loopback server that holds them."""

import os
import socket
from collections.abc import Callable
from pathlib import Path

import uvicorn
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from agent.api.reviewing import Outdated
from agent.errors import AgentError, InputError
from agent.store import open_store
from agent.web import actions, knowledge, pages, stream
from agent.web.guard import LOOPBACK, Access, Guard
from agent.web.rendering import page


class PageServer:
    def __init__(self, port: int, repo: Path) -> None:
        if not repo.is_dir():
            raise InputError(f"{repo} is not a folder. Check --repo.")
        open_store()  # One that cannot be used is better refused here than on every page.
        try:
            self._socket = socket.create_server((LOOPBACK, port))
        except OSError as error:
            reason = os.strerror(error.errno or 0)
            raise InputError(f"Cannot listen on port {port}: {reason}. Choose another, or leave --port out.") from None
        access = Access(self._socket.getsockname()[1])
        self.url = access.url
        app = Guard(_application(access.base, repo.resolve(), lambda: self._server.should_exit), access)
        config = uvicorn.Config(
            app, log_level="warning", lifespan="off", ws="none", proxy_headers=False, timeout_graceful_shutdown=3
        )
        self._server: uvicorn.Server = uvicorn.Server(config)

    async def serve(self) -> None:
        await self._server.serve([self._socket])


def _application(base: str, repo: Path, closing: Callable[[], bool]) -> Starlette:
    routes = [
        Route("/", pages.runs),
        Route("/events", stream.of_runs),
        Route("/start", actions.start, methods=["POST"]),
        Route("/runs/{run}", pages.run),
        Route("/runs/{run}/events", stream.of_run),
        Route("/runs/{run}/step", pages.step),
        Route("/runs/{run}/turns", pages.turns),
        Route("/runs/{run}/changes", pages.changes),
        Route("/runs/{run}/report", pages.report),
        Route("/runs/{run}/editor", pages.editor),
        Route("/runs/{run}/screenshots/{name}", pages.screenshot),
        *(Route(f"/runs/{{run}}/{act.__name__}", act, methods=["POST"]) for act in actions.ON_A_RUN),
        Route("/knowledge", knowledge.entries),
        *(Route(f"/knowledge/{act.__name__}", act, methods=["POST"]) for act in knowledge.CHANGES),
        Mount("/static", StaticFiles(directory=Path(__file__).parent / "static")),
    ]
    handlers = dict.fromkeys((AgentError, OSError, HTTPException), _explain)
    app = Starlette(routes=[Mount(base, routes=routes)], exception_handlers=handlers)
    app.state.base, app.state.repo, app.state.closing = base, repo, closing
    return app


async def _explain(request: Request, error: Exception) -> Response:
    reading = request.method != "POST"
    match error:
        case HTTPException():
            status, message = error.status_code, f"{error.detail}."
        case Outdated():
            status, message = 409, str(error)
        case InputError():
            status, message = 404 if reading else 400, str(error)
        case _:
            status, message = 500, str(error)
    if reading:
        return page(request, "error.html", status=status, message=message)
    return JSONResponse({"error": message.encode(errors="replace").decode()}, status)
