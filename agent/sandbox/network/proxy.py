"""The HTTP proxy that the sandbox talks to: CONNECT tunnels, and plain requests forwarded one at a time."""

import asyncio
import ssl
from collections.abc import Awaitable, Callable
from contextlib import closing, suppress
from http import HTTPStatus
from urllib.parse import urlsplit

import h11

from agent.errors import SandboxError
from agent.sandbox import Channel, splice
from agent.sandbox.network.hosts import WEB_PORTS, Host
from agent.sandbox.network.routes import CompanyProxy, Headers, Route

CHUNK = 256 * 1024
LARGEST_ERROR_PAGE = 10_000_000
HOP_BY_HOP = {b"connection", b"keep-alive", b"te", b"trailer", b"upgrade", b"expect", b"host"}
PROXY_ONLY = {b"proxy-connection", b"proxy-authorization", b"proxy-authenticate"}
REFUSED_HEADER = b"X-Longleash-Refused"


class Refused(Exception):
    """The policy said no. The message is for whoever reads the reply."""


Admit = Callable[[Host, str], Awaitable[Route]]
"""Gives the route to a host for a URL scheme, or raises Refused."""


class Peer:
    """One side of an HTTP exchange."""

    def __init__(
        self, http: h11.Connection, read: Callable[[], Awaitable[bytes]], write: Callable[[bytes], Awaitable[None]]
    ) -> None:
        self.http, self.read, self.write = http, read, write

    @classmethod
    def server(cls, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> Peer:
        async def write(data: bytes) -> None:
            writer.write(data)
            await writer.drain()

        return cls(h11.Connection(h11.CLIENT), lambda: reader.read(CHUNK), write)

    async def receive(self) -> object:
        while (event := self.http.next_event()) is h11.NEED_DATA:
            self.http.receive_data(await self.read())
        return event

    async def send(self, event: h11.Event) -> None:
        if data := self.http.send(event):
            await self.write(data)

    async def pass_body(self, to: Peer) -> None:
        while isinstance(event := await self.receive(), h11.Data):
            await to.send(event)
        await to.send(h11.EndOfMessage())

    async def whole_body(self) -> bytes:
        body = bytearray()
        while isinstance(event := await self.receive(), h11.Data):
            body += event.data
            if len(body) > LARGEST_ERROR_PAGE:
                raise ConnectionError("its error page is too large")
        return bytes(body)


class ProxyConnection:
    """Serves one connection from the sandbox. Each request on it is judged anew."""

    def __init__(self, channel: Channel, admit: Admit) -> None:
        self.channel, self.admit = channel, admit
        self.client = Peer(h11.Connection(h11.SERVER), channel.read, channel.write)

    async def serve(self) -> None:
        with suppress(SandboxError, OSError):
            try:
                while await self._serve_request():
                    self.client.http.start_next_cycle()
            except Refused as refusal:
                await self._fail(HTTPStatus.FORBIDDEN, str(refusal))
            except (ValueError, h11.ProtocolError) as error:
                if self.client.http.their_state is h11.ERROR or isinstance(error, ValueError):
                    await self._fail(HTTPStatus.BAD_REQUEST, f"The sandbox's proxy cannot serve this request: {error}.")
                else:
                    await self._fail(HTTPStatus.BAD_GATEWAY, "The host is allowed, but gave no valid HTTP reply.")

    async def _serve_request(self) -> bool:
        request = await self.client.receive()
        if not isinstance(request, h11.Request):
            return False
        try:
            await (self._tunnel if request.method == b"CONNECT" else self._forward)(request)
        except OSError as error:
            cause = str(error) or "it timed out"
            await self._fail(HTTPStatus.BAD_GATEWAY, f"The host is allowed, but cannot be reached: {cause}.")
            return False
        return self.client.http.states == {h11.CLIENT: h11.DONE, h11.SERVER: h11.DONE}

    async def _tunnel(self, request: h11.Request) -> None:
        host = Host.parse(request.target.decode(), WEB_PORTS["https"])
        if not isinstance(await self.client.receive(), h11.EndOfMessage):
            raise ValueError("CONNECT takes no body")
        route = await self.admit(host, "https")
        reader, writer = await route.connect()
        with closing(writer):
            await self.client.send(h11.Response(status_code=200, reason=b"Connection established", headers=[]))
            writer.write(self.client.http.trailing_data[0])
            await splice(self.channel, reader, writer)

    async def _forward(self, request: h11.Request) -> None:
        url = urlsplit(request.target.decode())
        if url.scheme not in WEB_PORTS:
            raise ValueError("it needs a whole http:// or https:// URL")
        if request.method.upper() == b"TRACE":
            raise ValueError("TRACE is not passed on")  # A company proxy would echo the user's credentials.
        host = Host.parse(url.netloc.rpartition("@")[2], WEB_PORTS[url.scheme])
        route = await self.admit(host, url.scheme)

        # The Host header is rewritten, or a shared server could be asked for a site that was never granted.
        authority = str(Host(host.name) if host.port == WEB_PORTS[url.scheme] else host)
        headers = [(b"Host", authority.encode()), *passed_on(request), (b"Connection", b"close")]
        target = request.target.decode()[len(f"{url.scheme}://{url.netloc}") :]
        target = target if target.startswith("/") else f"/{target}"
        if proxy := route.proxy if url.scheme == "http" else None:
            target, headers = f"http://{authority}{target}", headers + proxy.headers
        reader, writer = await (proxy or route).connect()
        with closing(writer):
            if url.scheme == "https":
                await writer.start_tls(await asyncio.to_thread(ssl.create_default_context), server_hostname=host.name)
            request = h11.Request(method=request.method, target=target, headers=headers)
            await self._exchange(Peer.server(reader, writer), request, proxy)

    async def _exchange(self, server: Peer, request: h11.Request, proxy: CompanyProxy | None) -> None:
        await server.send(request)
        if self.client.http.they_are_waiting_for_100_continue:
            await self.client.send(h11.InformationalResponse(status_code=100, headers=[]))
        # Both ways at once, since a server may answer before it has read the whole request.
        download = asyncio.create_task(self._pass_response(server, proxy))
        upload = asyncio.create_task(self._pass_request(server))
        try:
            await next(asyncio.as_completed([upload, download]))
            await download
        finally:
            upload.cancel()
            download.cancel()
            await asyncio.gather(upload, download, return_exceptions=True)

    async def _pass_request(self, server: Peer) -> None:
        with suppress(OSError):
            await self.client.pass_body(server)
        # Listening on lets go of a silent server once the client has given up.
        if not (following := await self.client.read()):
            raise ConnectionError("the request was abandoned")
        self.client.http.receive_data(following)

    async def _pass_response(self, server: Peer, proxy: CompanyProxy | None) -> None:
        while isinstance(response := await server.receive(), h11.InformationalResponse):
            pass
        if not isinstance(response, h11.Response):
            raise ConnectionError("it closed the connection")
        if response.status_code == HTTPStatus.PROXY_AUTHENTICATION_REQUIRED:
            raise ConnectionError("the user's proxy answered 407")
        await self.client.send(
            h11.Response(status_code=response.status_code, reason=response.reason, headers=passed_on(response))
        )
        if proxy and proxy.headers and response.status_code >= HTTPStatus.BAD_REQUEST:
            await self.client.send(h11.Data(data=proxy.redact(await server.whole_body())))
            await self.client.send(h11.EndOfMessage())
        else:
            await server.pass_body(self.client)

    async def _fail(self, status: HTTPStatus, message: str) -> None:
        if self.client.http.our_state not in (h11.IDLE, h11.SEND_RESPONSE):
            return  # A reply is under way: closing it short is the only signal left.
        body = f"{message}\n".encode()
        headers = [(b"Content-Type", b"text/plain; charset=utf-8"), (b"Content-Length", b"%d" % len(body))]
        reason = status.phrase
        if status == HTTPStatus.FORBIDDEN:
            # After a failed CONNECT most clients show the status line and nothing else.
            headers, reason = [*headers, (REFUSED_HEADER, b"1")], "Blocked by the sandbox"
        await self.client.send(
            h11.Response(status_code=status, reason=reason, headers=[*headers, (b"Connection", b"close")])
        )
        with suppress(h11.LocalProtocolError):  # A reply to HEAD has no body.
            await self.client.send(h11.Data(data=body))


def passed_on(message: h11.Request | h11.Response) -> Headers:
    dropped = HOP_BY_HOP | PROXY_ONLY
    if b"transfer-encoding" in dict(message.headers):
        dropped |= {b"content-length"}
    return [(name, value) for name, value in message.headers.raw_items() if name.lower() not in dropped]
