"""Carries the DevTools protocol between Chromium's pipe in the sandbox and Playwright, which wants a WebSocket."""

import asyncio
import json
import re
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from websockets.asyncio.server import ServerConnection, serve
from websockets.exceptions import ConnectionClosed

from agent.errors import SandboxError
from agent.sandbox import Channel

LARGEST_MESSAGE = 200_000_000
DOWNLOAD_ID = re.compile(r"[0-9a-fA-F-]{36}")


@asynccontextmanager
async def relay(pipe: Channel, downloads: str) -> AsyncIterator[str]:
    """Gives a loopback address with a secret path, which is good for one connection."""
    secret = secrets.token_urlsafe(24)
    unused = {f"/{secret}"}

    async def connect(socket: ServerConnection) -> None:
        if not socket.request or socket.request.path not in unused:
            return
        unused.clear()
        ways = [asyncio.create_task(to_chromium(socket, pipe, downloads)), asyncio.create_task(to_host(pipe, socket))]
        try:
            await asyncio.wait(ways, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for way in ways:
                way.cancel()

    async with serve(connect, "127.0.0.1", 0, max_size=None, compression=None, ping_interval=None) as server:
        yield f"ws://127.0.0.1:{next(iter(server.sockets)).getsockname()[1]}/{secret}"


async def to_chromium(socket: ServerConnection, pipe: Channel, downloads: str) -> None:
    with suppress(ConnectionClosed, SandboxError, OSError):
        while True:
            await pipe.write(with_downloads_in(await socket.recv(decode=False), downloads) + b"\0")


async def to_host(pipe: Channel, socket: ServerConnection) -> None:
    unfinished = bytearray()
    with suppress(ConnectionClosed, SandboxError, OSError):
        while len(unfinished) < LARGEST_MESSAGE and (data := await pipe.read()):
            *endings, rest = data.split(b"\0")
            for ending in endings:
                message = (unfinished + ending).decode(errors="replace")
                unfinished.clear()
                if is_harmless(message):
                    await socket.send(message)
            unfinished += rest


def with_downloads_in(message: bytes, folder: str) -> bytes:
    """Playwright names a folder of the host's, but it is Chromium that writes there."""
    if b"Browser.setDownloadBehavior" in message:
        command = json.loads(message)
        if command["method"] == "Browser.setDownloadBehavior":
            command["params"] |= {"behavior": "allow", "downloadPath": folder}
            return json.dumps(command).encode()
    return message


def is_harmless(message: str) -> bool:
    """Playwright makes a download's id into a path on the host, and the sandbox could have forged it."""
    try:
        guid = json.loads(message).get("params", {}).get("guid")
        return guid is None or bool(DOWNLOAD_ID.fullmatch(guid))
    except ValueError, AttributeError, TypeError, RecursionError:
        return False
