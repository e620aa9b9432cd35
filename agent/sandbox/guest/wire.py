"""Many two-way channels over one byte stream. Both the host and the guest use this module.

Each channel may have only `WINDOW` unread bytes in flight, so a stalled reader holds up its own channel and no other.
"""

from __future__ import annotations

import asyncio
import json
import struct
from contextlib import suppress
from typing import Any, Callable

HEADER = struct.Struct(">BII")  # kind, channel, length of the payload
LENGTH = struct.Struct(">I")
OPEN, DATA, CREDIT, EOF, CLOSE = range(1, 6)
WINDOW = 256 * 1024
CHUNK = 64 * 1024
MOST_CHANNELS = 4096
LARGEST_MESSAGE = 64 * 1024 * 1024
LARGEST_TRANSFER = 2**31
READY = b"\0longleash guest\0"  # the guest's first words; frames follow


class ProtocolError(Exception):
    """The other end broke the rules, so nothing more that it sends can be trusted."""


class Channel:
    def __init__(self, link: Link, number: int) -> None:
        self._link = link
        self._number = number
        self._unread = bytearray()
        self._owed = 0  # bytes that were read here and not yet credited to the writer
        self._credit = WINDOW
        self._at_eof = False
        self._changed = asyncio.Event()
        self._writing = asyncio.Lock()
        self.closed = False

    async def read(self, most: int = WINDOW) -> bytes:
        """The next bytes, or b"" at the end."""
        await self._until(lambda: bool(self._unread) or self._at_eof)
        if not self._unread and not self._at_eof:
            self._link.check()
        data = bytes(self._unread[:most])
        del self._unread[:most]
        self._owed += len(data)
        if self._owed >= CHUNK and not self.closed:
            self._link.send(CREDIT, self._number, LENGTH.pack(self._owed))
            self._owed = 0
        return data

    async def read_all(self) -> bytes:
        data = bytearray()
        while more := await self.read():
            data += more
        return bytes(data)

    async def read_line(self, limit: int) -> bytes:
        """For a peer that sends one line and then waits. Past `limit` bytes it gives up, with what it has."""
        line = b""
        while not line.endswith(b"\n") and len(line) < limit and (more := await self.read()):
            line += more
        return line

    async def write(self, data: bytes) -> None:
        """Waits while the other end is behind. Raises BrokenPipeError once either end has closed the channel."""
        rest = memoryview(data)
        async with self._writing:
            while rest:
                await self._until(lambda: self._credit > 0)
                self._link.check()
                if self.closed:
                    raise BrokenPipeError("the channel is closed")
                size = min(len(rest), self._credit, CHUNK)
                self._credit -= size
                self._link.send(DATA, self._number, bytes(rest[:size]))
                rest = rest[size:]

    async def write_eof(self) -> None:
        async with self._writing:
            self._link.check()
            if not self.closed:
                self._link.send(EOF, self._number)

    async def close(self) -> None:
        """What was written still arrives."""
        if not self.closed:
            self._link.send(CLOSE, self._number)
            self.receive(CLOSE, b"")

    async def wait_closed(self) -> None:
        await self._until(lambda: False)

    async def write_block(self, data: bytes) -> None:
        await self.write(LENGTH.pack(len(data)) + data)

    async def read_block(self, limit: int = LARGEST_MESSAGE) -> bytes:
        (size,) = LENGTH.unpack(await self._read_exactly(LENGTH.size))
        if size > limit:
            raise ProtocolError(f"{size:,} bytes is more than the limit of {limit:,}")
        return await self._read_exactly(size)

    async def write_message(self, **fields: Any) -> None:
        await self.write_block(json.dumps(fields).encode())

    async def read_message(self) -> dict[str, Any]:
        return dict(json.loads(await self.read_block()))

    def receive(self, kind: int, payload: bytes) -> None:
        if kind == DATA and len(self._unread) + len(payload) <= WINDOW:
            self._unread += payload
        elif kind == CREDIT and len(payload) == LENGTH.size:
            self._credit = min(WINDOW, self._credit + LENGTH.unpack(payload)[0])
        elif kind == EOF:
            self._at_eof = True
        elif kind == CLOSE:
            self._at_eof = True
            self.abandon()
        else:
            raise ProtocolError("a frame is malformed or overruns its window")
        self._changed.set()

    def abandon(self) -> None:
        self.closed = True
        del self._link.channels[self._number]
        self._changed.set()

    async def _until(self, ready: Callable[[], bool]) -> None:
        while not (self.closed or ready()):
            self._changed.clear()
            await self._changed.wait()

    async def _read_exactly(self, size: int) -> bytes:
        data = bytearray()
        while len(data) < size:
            more = await self.read(size - len(data))
            if not more:
                raise ConnectionResetError("the channel closed in the middle of a message")
            data += more
        return bytes(data)


class Link:
    """One end of the stream. It does no I/O: `feed` it what arrives, and it calls `write` with what should leave."""

    def __init__(self, write: Callable[[bytes], object], accept: Callable[[Channel], object], *, host: bool) -> None:
        self.channels: dict[int, Channel] = {}
        self._write = write
        self._accept = accept
        self._next_number = int(host)  # the host's channels are odd and the guest's even
        self._incoming = bytearray()
        self._outgoing: list[bytes] = []
        self._failure: Callable[[], Exception] | None = None

    def open(self) -> Channel:
        self.check()
        self._next_number += 2
        channel = self.channels[self._next_number] = Channel(self, self._next_number)
        self.send(OPEN, self._next_number)
        return channel

    def send(self, kind: int, number: int, payload: bytes = b"") -> None:
        # The frames of one pass of the loop leave in one write.
        if not self._outgoing:
            asyncio.get_running_loop().call_soon(self._flush)
        self._outgoing += (HEADER.pack(kind, number, len(payload)), payload)

    def feed(self, data: bytes) -> None:
        self._incoming += data
        while len(self._incoming) >= HEADER.size:
            kind, number, size = HEADER.unpack_from(self._incoming)
            if not OPEN <= kind <= CLOSE or size > CHUNK:
                raise ProtocolError("the stream holds something other than frames")
            end = HEADER.size + size
            if len(self._incoming) < end:
                return
            payload = bytes(self._incoming[HEADER.size : end])
            del self._incoming[:end]
            if kind == OPEN:
                self._opened(number)
            elif number in self.channels:
                self.channels[number].receive(kind, payload)

    def fail(self, failure: Callable[[], Exception]) -> None:
        """From now on whoever uses or awaits this link gets `failure()`."""
        self._failure = self._failure or failure
        for channel in list(self.channels.values()):
            channel.abandon()

    def check(self) -> None:
        if self._failure:
            raise self._failure()

    def _opened(self, number: int) -> None:
        if number in self.channels or number % 2 == self._next_number % 2:
            raise ProtocolError("a channel was opened twice")
        if len(self.channels) >= MOST_CHANNELS or self._failure:
            self.send(CLOSE, number)
        else:
            self.channels[number] = Channel(self, number)
            self._accept(self.channels[number])

    def _flush(self) -> None:
        data, self._outgoing = b"".join(self._outgoing), []
        if not self._failure:
            self._write(data)


async def splice(channel: Channel, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    """Copies both ways until both are done, passing half-closes on. Then closes the channel and the writer."""

    async def inward() -> None:
        with suppress(OSError):
            while data := await reader.read(CHUNK):
                await channel.write(data)
        await channel.write_eof()

    tasks = [asyncio.ensure_future(inward()), asyncio.ensure_future(channel.wait_closed())]
    try:
        with suppress(OSError):
            while not writer.is_closing() and (data := await channel.read()):
                writer.write(data)
                await writer.drain()
            if writer.can_write_eof() and not writer.is_closing():
                writer.write_eof()
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        writer.close()
        await channel.close()
        await asyncio.gather(*tasks, return_exceptions=True)
