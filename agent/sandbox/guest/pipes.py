"""Pipes to and from child processes, without threads: at the process limit no thread can start."""

from __future__ import annotations

import asyncio
import os
from contextlib import suppress
from typing import Callable

from .wire import CHUNK

LARGEST_PIPE = 1024 * 1024


class Pipe:
    """`theirs` goes to the child. Whoever starts the child calls `hand_over` afterwards."""

    def __init__(self, *, to_child: bool) -> None:
        read_end, write_end = os.pipe()
        self.ours, self.theirs = (write_end, read_end) if to_child else (read_end, write_end)
        self._loop = asyncio.get_running_loop()
        os.set_blocking(self.ours, False)
        # So that a command which changes user can still open /dev/stdout.
        with suppress(OSError):
            os.fchmod(self.theirs, 0o666)

    def hand_over(self) -> None:
        os.close(self.theirs)

    def close(self) -> None:
        if self.ours >= 0:
            self._loop.remove_reader(self.ours)
            self._loop.remove_writer(self.ours)
            os.close(self.ours)
            self.ours = -1

    async def _ready(self, watch: Callable[..., object], unwatch: Callable[[int], object]) -> None:
        ready = asyncio.Event()
        watch(self.ours, ready.set)
        try:
            await ready.wait()
        finally:
            if self.ours >= 0:
                unwatch(self.ours)


class Feed(Pipe):
    """Carries bytes to a child."""

    def __init__(self) -> None:
        super().__init__(to_child=True)

    async def write(self, data: bytes) -> None:
        """A child that stops reading loses the rest, which is its own business."""
        rest = memoryview(data)
        with suppress(BrokenPipeError):
            while rest:
                try:
                    rest = rest[os.write(self.ours, rest[:CHUNK]) :]
                except BlockingIOError:
                    await self._ready(self._loop.add_writer, self._loop.remove_writer)


class Tap(Pipe):
    """Carries bytes from a child, at the pace of whoever calls `read`."""

    def __init__(self) -> None:
        super().__init__(to_child=False)

    async def read(self) -> bytes:
        await self._ready(self._loop.add_reader, self._loop.remove_reader)
        return os.read(self.ours, CHUNK)


class Drain(Pipe):
    """Hands all that a child writes to `sink`, for as long as it or anything that it left running holds the pipe."""

    def __init__(self, sink: Callable[[bytes], object]) -> None:
        super().__init__(to_child=False)
        self._sink = sink
        self._loop.add_reader(self.ours, self._pull)

    def catch_up(self) -> None:
        """Takes what is in the pipe now. Waiting for its end would mean waiting for every daemon."""
        taken = 0
        while taken < LARGEST_PIPE and self.ours >= 0 and (size := self._pull()):
            taken += size

    def redirect(self, sink: Callable[[bytes], object]) -> None:
        self._sink = sink

    def _pull(self) -> int:
        try:
            data = os.read(self.ours, CHUNK)
        except BlockingIOError:
            return 0
        if data:
            self._sink(data)
        else:
            self.close()
        return len(data)
