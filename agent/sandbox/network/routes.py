"""The way from the user's machine to a host that the policy allows: direct, or through their company's proxy."""

import asyncio
import base64
import ipaddress
import socket
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import unquote, urlsplit

import h11
lazy from requests.utils import get_environ_proxies, select_proxy

from agent.masking import spellings
from agent.sandbox.network.hosts import WEB_PORTS, Address, Host
from agent.sandbox.spec import Streams

Headers = list[tuple[bytes, bytes]]

SECONDS_AN_ADDRESS = 10
SECONDS_FOR_A_TUNNEL = 60


async def resolve(host: Host) -> list[Address]:
    if host.address:
        return [host.address]
    try:
        found = await asyncio.get_running_loop().getaddrinfo(host.name, host.port, type=socket.SOCK_STREAM)
    except socket.gaierror:
        return []
    return list(dict.fromkeys(ipaddress.ip_address(entry[4][0]) for entry in found))


@dataclass(frozen=True, repr=False)
class CompanyProxy:
    """No error may quote `url`: it can hold a password, and errors are shown in the sandbox."""

    url: str

    @classmethod
    def serving(cls, host: Host, scheme: str) -> CompanyProxy | None:
        url = f"{scheme}://{host}"
        chosen = select_proxy(url, get_environ_proxies(url))
        return cls(chosen if "://" in chosen else f"http://{chosen}") if chosen else None

    @property
    def headers(self) -> Headers:
        parts = urlsplit(self.url)
        if parts.username is None:
            return []
        credentials = f"{unquote(parts.username)}:{unquote(parts.password or '')}"
        return [(b"Proxy-Authorization", b"Basic " + base64.b64encode(credentials.encode()))]

    def redact(self, page: bytes) -> bytes:
        """A proxy's error page may quote the request, credentials and all."""
        for _, value in self.headers:
            for spelling in spellings(value.decode().removeprefix("Basic ").rstrip("=")):
                page = page.replace(spelling.encode(), b"*" * len(spelling))
        return page

    async def connect(self) -> Streams:
        try:
            parts = urlsplit(self.url)
            port = parts.port or WEB_PORTS[parts.scheme]
            if parts.scheme not in WEB_PORTS or not parts.hostname:
                raise ValueError
        except ValueError, KeyError:
            raise ConnectionError("the user's proxy setting is not an http:// or https:// URL") from None
        try:
            async with asyncio.timeout(SECONDS_AN_ADDRESS):
                return await asyncio.open_connection(parts.hostname, port, ssl=parts.scheme == "https" or None)
        except OSError:
            raise ConnectionError("the user's proxy cannot be reached") from None

    async def tunnel(self, host: Host) -> Streams:
        reader, writer = await self.connect()
        try:
            http = h11.Connection(h11.CLIENT)
            target = str(host).encode()
            request = h11.Request(method="CONNECT", target=target, headers=[(b"Host", target), *self.headers])
            writer.write(http.send(request) + (http.send(h11.EndOfMessage()) or b""))
            # Reading no further than the head leaves the tunnel's first bytes in the reader.
            with suppress(asyncio.IncompleteReadError, asyncio.LimitOverrunError):
                http.receive_data(await asyncio.wait_for(reader.readuntil(b"\r\n\r\n"), SECONDS_FOR_A_TUNNEL))
            response = http.next_event()
            if not isinstance(response, h11.Response):
                raise ConnectionError("the user's proxy gave no answer")
            if response.status_code >= 300:
                raise ConnectionError(f"the user's proxy answered {response.status_code}")
        except BaseException:
            writer.close()
            raise
        return reader, writer


@dataclass(frozen=True)
class Route:
    host: Host
    addresses: Sequence[Address]
    proxy: CompanyProxy | None

    @classmethod
    def to(cls, host: Host, addresses: Sequence[Address], scheme: str) -> Route:
        # To a proxy, loopback would mean its own machine.
        is_local = any(address.is_loopback for address in addresses)
        return cls(host, addresses, None if is_local else CompanyProxy.serving(host, scheme))

    async def connect(self) -> Streams:
        """Dials the very addresses that were judged, so a second look-up cannot give another answer."""
        if self.proxy:
            return await self.proxy.tunnel(self.host)
        failure: OSError = ConnectionError("its name does not resolve")
        # A broken IPv6 route tends to hang, where a missing IPv4 one fails at once.
        for address in sorted(self.addresses, key=lambda address: address.version):
            try:
                async with asyncio.timeout(SECONDS_AN_ADDRESS):
                    return await asyncio.open_connection(str(address), self.host.port)
            except OSError as error:
                failure = error
        raise failure
