"""Who may reach the page. Every request passes here, whatever it is for."""

import secrets
from dataclasses import dataclass, field

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

LOOPBACK = "127.0.0.1"
COOKIE = "longleash"
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'none'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


@dataclass(frozen=True)
class Access:
    port: int
    token: str = field(default_factory=lambda: secrets.token_urlsafe(24))
    base: str = field(default_factory=lambda: f"/{secrets.token_urlsafe(9)}")
    """Browsers send a cookie to every port of a host, but only under its path, which no other server can guess."""

    @property
    def url(self) -> str:
        return f"http://{LOOPBACK}:{self.port}{self.base}/?token={self.token}"

    @property
    def cookie(self) -> str:
        return f"{COOKIE}={self.token}; Path={self.base}; HttpOnly; SameSite=Strict"

    def is_token(self, given: str | None) -> bool:
        return secrets.compare_digest((given or "").encode(errors="replace"), self.token.encode())


class Guard:
    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app, self._access = app, access
        self._hosts = {f"{name}:{access.port}".removesuffix(":80") for name in (LOOPBACK, "localhost")}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        arriving = self._access.is_token(request.query_params.get("token"))
        refusal = self._refusal(request, arriving)

        # Each start has its own path, so a cached script or style is never out of date.
        lasting = not refusal and scope["path"].startswith(f"{self._access.base}/static/")

        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(HEADERS | {"Cache-Control": "private, max-age=86400" if lasting else "no-store"})
                if arriving and not refusal:
                    headers.append("Set-Cookie", self._access.cookie)
            await send(message)

        await (refusal or self._app)(scope, receive, send_guarded)

    def _refusal(self, request: Request, arriving: bool) -> PlainTextResponse | None:
        host, origin = request.headers.get("host"), request.headers.get("origin")
        if host not in self._hosts:
            return PlainTextResponse(f"This page answers only at {LOOPBACK}:{self._access.port}.", 403)
        foreign = origin != f"http://{host}" and (origin is not None or request.method not in ("GET", "HEAD"))
        # Another port is the same site to a cookie, and its images and links come with no Origin.
        embedded = request.headers.get("sec-fetch-site", "none") not in ("none", "same-origin") and not arriving
        if foreign or embedded:
            return PlainTextResponse("This page takes no requests from other pages.", 403)
        if not arriving and not self._access.is_token(request.cookies.get(COOKIE)):
            return PlainTextResponse("Open the address that `agent ui` printed. It changes at every start.", 401)
        if ".." in request.scope["path"].replace("\\", "/").split("/") or "\0" in request.scope["path"]:
            return PlainTextResponse("There is no such path.", 400)
        return None
