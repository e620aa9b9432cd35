"""The guest's main loop. Each request has a channel of its own, and closing that channel cancels the request."""

from __future__ import annotations

import asyncio
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from typing import Any

from . import edits
from .commands import Command, Commands
from .disk import read_file, write_file
from .limits import Limits
from .pipes import Drain, Feed, Pipe, Tap
from .processes import PR_SET_DUMPABLE, Child, Children, prctl
from .settle import settle
from .tasks import Tasks
from .wire import LARGEST_TRANSFER, READY, WINDOW, Channel, Link, splice

LONGEST_SOCKET_PATH = 100


class Guest:
    """Its public methods are the requests that the host can make."""

    def __init__(self, stream: asyncio.WriteTransport, wait_job_source: str) -> None:
        self._link = Link(stream.write, lambda channel: self._tasks.start(self._answer(channel)), host=False)
        self._wait_job_source = wait_job_source
        self._children = Children()
        self._tasks = Tasks()
        self._short_folder: str | None = None

    async def hello(self, channel: Channel, repo_dir: str, state_dir: str, user: str, limits: dict[str, Any]) -> None:
        self._disk = settle(repo_dir, state_dir, user, self._wait_job_source)
        # Keeps commands out of /proc/1/fd, where the stream is. It comes last because changing user resets it.
        prctl(PR_SET_DUMPABLE, 0)
        self._limits = Limits(**limits)
        self._commands = Commands(self._disk, self._children, self._limits, repo_dir)
        await channel.write_message(python=sys.executable)

    async def run(self, channel: Channel, **command: Any) -> None:
        facts, parts = await self._commands.run(Command(**command))
        await channel.write_message(parts=len(parts), **facts)
        for part in parts:
            await channel.write_block(part)

    async def edit(
        self, channel: Channel, path: str, new: str, old: str | None, shell: str | None, cwd: str | None, once: str
    ) -> None:
        key = f"edit {once}"
        told = self._disk.calls.get(key) if once else None
        if told is None:
            if once:
                self._disk.calls.put(key, f"The sandbox stopped during this edit. Check whether {path} has it.")
            told = edits.edit(self._commands.state(shell, cwd).folder, path, new, old)
            if once:
                self._disk.calls.put(key, told)
        await channel.write_message(told=told)

    async def read(self, channel: Channel, path: str, limit: int) -> None:
        data = read_file(self._resolve(path), limit)
        await channel.write_message()
        await channel.write_block(data)

    async def write(self, channel: Channel, path: str, mode: int) -> None:
        write_file(self._resolve(path), await channel.read_block(LARGEST_TRANSFER), mode)
        await channel.write_message()

    async def call(self, channel: Channel, timeout: float, **program: Any) -> None:
        await self._limits.make_room()
        stdout, stderr = bytearray(), bytearray()
        feed, outputs = Feed(), (Drain(stdout.extend), Drain(stderr.extend))
        try:
            child = self._start(feed, *outputs, adopts=False, **program)
        except OSError as error:
            exit_code: int | None = 127
            stderr += os.fsencode(f"{error.filename}: {error.strerror}\n")
        else:
            feeding = asyncio.ensure_future(copy_in(channel, feed))
            try:
                await child.wait(timeout)
            finally:
                feeding.cancel()
                exit_code = child.exit_code
                if exit_code is None:
                    child.kill()
        finally:
            feed.close()
            for output in outputs:
                output.catch_up()
        reply = bytes(stdout), bytes(stderr)
        for output in outputs:
            output.redirect(len)  # closing the pipe instead would kill a daemon at its next write
        await channel.write_message(exit_code=exit_code)
        for block in reply:
            await channel.write_block(block)

    async def spawn(self, channel: Channel, **program: Any) -> None:
        await self._limits.make_room()
        feed, tap = Feed(), Tap()
        try:
            child = self._start(feed, tap, None, **program)
            feeding = asyncio.ensure_future(copy_in(channel, feed))
            try:
                await channel.write_message()
                while data := await tap.read():
                    await channel.write(data)
                await channel.write_eof()
                await child.wait()
            finally:
                feeding.cancel()
                child.kill()
        finally:
            feed.close()
            tap.close()

    async def serve(self, channel: Channel, name: str, tcp: bool, port: int | None) -> None:
        async def tunnel(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            connection = self._link.open()
            await connection.write_message(name=name)
            await splice(connection, reader, writer)

        def connected(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            self._tasks.start(tunnel(reader, writer))

        if tcp:
            try:
                server = await asyncio.start_server(connected, "127.0.0.1", port or self._disk.ports.get(name) or 0)
            except OSError:
                if port:
                    raise
                server = await asyncio.start_server(connected, "127.0.0.1", 0)
            self._disk.ports.put(name, server.sockets[0].getsockname()[1])
            address = f"127.0.0.1:{self._disk.ports.get(name)}"
        else:
            address = self._disk.socket_path(name)
            if len(os.fsencode(address)) > LONGEST_SOCKET_PATH:
                self._short_folder = self._short_folder or tempfile.mkdtemp(prefix="longleash-", dir="/tmp")
                address = os.path.join(self._short_folder, os.path.basename(address))
            server = await asyncio.start_unix_server(connected, address)
        try:
            await channel.write_message(address=address)
            await channel.wait_closed()
        finally:
            server.close()

    async def hide_history(self, channel: Channel) -> None:
        with self._disk.history_hidden():
            await channel.write_message()
            await channel.read()
        await channel.write_message()

    async def _answer(self, channel: Channel) -> None:
        async def respond() -> None:
            try:
                request = await channel.read_message()
                await getattr(self, request.pop("request"))(channel, **request)
            except Exception as error:
                with suppress(OSError):
                    await channel.write_message(error=getattr(error, "strerror", None) or str(error) or repr(error))
            await channel.close()

        responding = asyncio.ensure_future(respond())
        await channel.wait_closed()
        responding.cancel()

    def _resolve(self, path: str | None) -> str:
        return os.path.join(self._commands.home_folder(), path or "")

    def _start(
        self, stdin: Pipe, stdout: Pipe, stderr: Pipe | None, cwd: str | None, env: dict[str, str], **program: Any
    ) -> Child:
        try:
            return self._children.start(
                **program,
                cwd=self._resolve(cwd),
                env={**os.environ, **env},
                stdin=stdin.theirs,
                stdout=stdout.theirs,
                stderr=stderr.theirs if stderr else subprocess.DEVNULL,
            )
        finally:
            for pipe in filter(None, (stdin, stdout, stderr)):
                pipe.hand_over()

    def _receive(self, descriptor: int) -> None:
        with suppress(Exception):
            if data := os.read(descriptor, WINDOW):
                self._link.feed(data)
                return
        # The host has gone, and everything goes with it.
        self._children.kill_all()
        if self._short_folder:
            shutil.rmtree(self._short_folder, ignore_errors=True)
        os._exit(0)


async def copy_in(channel: Channel, feed: Feed) -> None:
    while data := await channel.read():
        await feed.write(data)
    feed.close()


async def serve_stream(wait_job_source: str) -> None:
    loop = asyncio.get_running_loop()
    # The kernel drops a signal to PID 1 that has no handler, and Python sets one for SIGINT.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    stream, _ = await loop.connect_write_pipe(asyncio.Protocol, sys.stdout)
    stream.write(READY)
    loop.add_reader(0, Guest(stream, wait_job_source)._receive, 0)
    await loop.create_future()


def main(wait_job_source: str) -> None:
    asyncio.run(serve_stream(wait_job_source))
