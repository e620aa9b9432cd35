"""`localhost` is the sandbox's own, unless the user has granted theirs. This is where the two meet."""

import asyncio
import socket
from contextlib import closing
from dataclasses import dataclass

from agent.sandbox import Channel, Sandbox, splice
from agent.sandbox.guest.tasks import Tasks
from agent.sandbox.network.hosts import Host
from agent.sandbox.network.routes import Route
from agent.sandbox.spec import Streams

OWN_NAMES = ("localhost", "127.0.0.1", "::1", "0.0.0.0")
RELAY = """
import os, socket, sys, threading
server = socket.create_connection((sys.argv[1], int(sys.argv[2])))
os.write(1, b"+")
os.read(0, 1)
def send():
    for data in iter(lambda: os.read(0, 65536), b""):
        server.sendall(data)
    server.shutdown(socket.SHUT_WR)
threading.Thread(target=send, daemon=True).start()
for data in iter(lambda: server.recv(65536), b""):
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()
"""

_relays = Tasks()


@dataclass(frozen=True)
class RouteInside(Route):
    """Leads back to a server in the sandbox."""

    channel: Channel

    async def connect(self) -> Streams:
        ours, theirs = socket.socketpair()
        _relays.start(self._relay(*await asyncio.open_connection(sock=ours)))
        return await asyncio.open_connection(sock=theirs)

    async def _relay(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer):
            # The relay waits for this, so that a server that speaks first is not mistaken for its own signal.
            await self.channel.write(b"+")
            await splice(self.channel, reader, writer)
            await self.channel.close()


async def route_inside(sandbox: Sandbox, host: Host) -> Route | None:
    """The way to the sandbox's own server on that port, if it has one."""
    channel = await sandbox.spawn([sandbox.python, "-I", "-S", "-c", RELAY, host.name, str(host.port)], cwd="/")
    if await channel.read():
        return RouteInside(host, [], None, channel)
    await channel.close()
    return None
