"""The host's side of a running sandbox."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any

from agent.errors import SandboxError, SandboxLost
from agent.sandbox.guest.tasks import Tasks
from agent.sandbox.guest.wire import LARGEST_TRANSFER, READY, Channel, Link, ProtocolError
from agent.sandbox.launch import GuestFailed, guest_source
from agent.sandbox.results import CommandResult, Completed, Output
from agent.sandbox.spec import Machine, SandboxSpec

Handler = Callable[[Channel], Awaitable[None]]
Env = Mapping[str, str] | None
PATIENCE = 120  # seconds beyond a request's own time-out, after which the guest counts as dead
LONGEST_TIMEOUT = 7 * 86400
LARGEST_COMMAND = 8_000_000
TIMED_OUT = 124
log = logging.getLogger(__name__)


class Sandbox:
    """Every request raises SandboxLost once the stream has closed. Cancelling one ends what it started."""

    python: str

    def __init__(self, machine: Machine) -> None:
        self.backend = machine.backend
        self.fresh = machine.fresh
        self.repo_dir = machine.repo_dir
        self.state_dir = machine.state_dir
        self.bin_dir = f"{machine.state_dir}/bin"
        self.variables: dict[str, str] = {}
        self._machine = machine
        self._link = Link(machine.write, lambda channel: self._tasks.start(self._accept(channel)), host=True)
        self._handlers: dict[str, Handler] = {}
        self._addresses: dict[str, str] = {}
        self._tasks = Tasks()
        self._stopping: asyncio.Future[None] | None = None

    @classmethod
    async def start(cls, machine: Machine, spec: SandboxSpec) -> Sandbox:
        sandbox = cls(machine)
        try:
            await sandbox._greet(spec)
        except BaseException:
            await sandbox.close()
            raise
        return sandbox

    async def run(
        self,
        command: str,
        *,
        shell: str | None = None,
        cwd: str | None = None,
        env: Env = None,
        timeout: float = 120,
        background: bool = False,
        once: str | None = None,
    ) -> CommandResult:
        """Runs it in bash. `shell` names a carried folder and exported variables; a `once` key never runs twice."""
        if problem := unrunnable(command):
            self._link.check()
            return CommandResult(2, Output((problem.encode(),), len(problem)))
        timeout = min(timeout, LONGEST_TIMEOUT)
        where: dict[str, Any] = {"shell": shell, "cwd": cwd, "variables": self.variables, "env": dict(env or {})}
        how: dict[str, Any] = {"timeout": timeout, "background": background, "once": once}
        async with self._request("run", "run the command", timeout, text=command, **where, **how) as channel:
            facts = await reply(channel)
            parts = tuple([await channel.read_block() for _ in range(facts.pop("parts"))])
        output = Output(parts, facts.pop("size", 0), facts.pop("path"))
        return CommandResult(output=output, notes=tuple(facts.pop("notes", ())), **facts)

    async def call(
        self, argv: Sequence[str], *, stdin: bytes = b"", cwd: str | None = None, env: Env = None, timeout: float = 600
    ) -> Completed:
        """For the harness: no shell, and the whole output. As in a shell, 127 is not found and 124 timed out."""
        program = self._program(argv, cwd, env)
        async with self._request("call", f"run {argv[0]}", timeout, timeout=timeout, **program) as channel:
            feeding = asyncio.ensure_future(feed(channel, stdin))
            try:
                exit_code = (await reply(channel))["exit_code"]
                stdout, stderr = await channel.read_block(LARGEST_TRANSFER), await channel.read_block(LARGEST_TRANSFER)
            finally:
                feeding.cancel()
        if exit_code is None:
            return Completed(TIMED_OUT, stdout, stderr + f"timed out after {timeout:g} s\n".encode(), timed_out=True)
        return Completed(exit_code, stdout, stderr)

    async def edit(
        self,
        path: str,
        new: str,
        old: str | None = None,
        *,
        shell: str | None = None,
        cwd: str | None = None,
        once: str | None = None,
    ) -> str:
        """What the model is told, whether it worked or not. Unmasked: show it through `observe_text`."""
        change: dict[str, Any] = {"path": path, "new": new, "old": old}
        async with self._request("edit", f"edit {path}", shell=shell, cwd=cwd, once=once, **change) as channel:
            return str((await reply(channel))["told"])

    async def read(self, path: str, limit: int) -> bytes:
        """The whole file. One of more than `limit` bytes is a SandboxError."""
        async with self._request("read", f"read {path}", None, path=path, limit=limit) as channel:
            await reply(channel)
            return await channel.read_block(limit)

    async def write(self, path: str, data: bytes, mode: int = 0o644) -> None:
        async with self._request("write", f"write {path}", None, path=path, mode=mode) as channel:
            await channel.write_block(data)
            await reply(channel)

    async def spawn(
        self, argv: Sequence[str], *, cwd: str | None = None, env: Env = None, daemons: bool = True
    ) -> Channel:
        """A process whose stdin and stdout are the channel. Its stderr is dropped.

        Closing the channel ends it, with its daemons. It starts sooner if it is known to have none.
        """
        program = self._program(argv, cwd, env)
        async with self._request("spawn", f"start {argv[0]}", keep=True, adopts=daemons, **program) as channel:
            await reply(channel)
            return channel

    async def serve(self, name: str, handler: Handler, *, tcp: bool = False, port: int | None = None) -> str:
        """Listens inside the sandbox, and hands each connection to `handler`. Returns the path or host:port.

        With `tcp` it takes exactly `port` if one is given, and else the one that it had before a restart if it can.
        """
        self._link.check()
        self._handlers[name] = handler
        if name not in self._addresses:
            async with self._request(
                "serve", f"listen for {name}", keep=True, name=name, tcp=tcp, port=port
            ) as channel:
                self._addresses[name] = (await reply(channel))["address"]
        return self._addresses[name]

    async def snapshot(self, tag: str) -> bool:
        """Saves the disk as an image, without command logs or shell state. False where the back end cannot."""
        self._link.check()
        if self.backend != "docker":
            return False
        async with self._request("hide_history", "take a snapshot", None) as channel:
            await reply(channel)
            saved = await self._machine.snapshot(tag)
            await channel.write_eof()
            await reply(channel)
        return saved

    async def close(self) -> None:
        """Ends every process and keeps the disk."""
        self._lose("was closed")
        others = self._tasks.running - {asyncio.current_task()}
        for task in others:
            task.cancel()
        self._stopping = self._stopping or asyncio.ensure_future(self._stop(others))
        await asyncio.shield(self._stopping)

    async def discard(self) -> None:
        """Closes it and removes its disk."""
        await self.close()
        await self._machine.discard()

    async def _stop(self, cancelled: set[asyncio.Future[None]]) -> None:
        await asyncio.gather(*cancelled, return_exceptions=True)
        await self._machine.stop()

    async def _greet(self, spec: SandboxSpec) -> None:
        machine, heard = self._machine, b""
        machine.write(guest_source())
        with suppress(OSError, TimeoutError):
            async with asyncio.timeout(PATIENCE):
                while READY not in heard and (data := await machine.read()):
                    heard = heard[-len(READY) :] + data
        if READY not in heard:
            raise GuestFailed(" ".join(machine.errors.decode(errors="replace").split())[-400:] or "it did not answer")
        self._tasks.start(self._listen())
        limits = {"keeper": machine.keeper_of_limits, "memory_mb": spec.memory_mb, "processes": spec.processes}
        places: dict[str, Any] = {"repo_dir": self.repo_dir, "state_dir": self.state_dir}
        async with self._request("hello", "start", None, user=machine.user, limits=limits, **places) as channel:
            self.python = (await reply(channel))["python"]

    async def _listen(self) -> None:
        try:
            while data := await self._machine.read():
                self._link.feed(data)
        except (OSError, ProtocolError) as error:
            self._lose(f"broke its connection ({error})")
        finally:
            self._lose("stopped")

    def _lose(self, what_happened: str) -> None:
        self._link.fail(lambda: SandboxLost(f"The sandbox {what_happened}."))

    async def _accept(self, channel: Channel) -> None:
        try:
            await self._handlers[(await channel.read_message())["name"]](channel)
        except SandboxLost, ConnectionError:
            pass  # the other end hung up, as it may
        except Exception:
            log.exception("A connection from the sandbox failed")
        finally:
            await channel.close()

    def _program(self, argv: Sequence[str], cwd: str | None, env: Env) -> dict[str, Any]:
        return {"argv": list(argv), "cwd": cwd, "env": {**self.variables, **(env or {})}}

    @asynccontextmanager
    async def _request(
        self, request: str, purpose: str, seconds: float | None = 0, /, *, keep: bool = False, **arguments: Any
    ) -> AsyncIterator[Channel]:
        """`seconds` is how long it may rightly take, if that is known. `keep` leaves the channel open on success."""
        channel, succeeded = self._link.open(), False
        try:
            async with asyncio.timeout(None if seconds is None else max(seconds, 0) + PATIENCE):
                await channel.write_message(request=request, **arguments)
                yield channel
            succeeded = True
        except TimeoutError:
            self._lose("stopped answering")
            self._link.check()
        except (Refusal, OSError, ProtocolError) as error:
            raise SandboxError(f"The sandbox cannot {purpose}: {error}.") from None
        finally:
            if not (keep and succeeded):
                await channel.close()


class Refusal(Exception):
    """The guest's own reason for failing a request."""


async def reply(channel: Channel) -> dict[str, Any]:
    message = await channel.read_message()
    if "error" in message:
        raise Refusal(message["error"])
    return message


async def feed(channel: Channel, data: bytes) -> None:
    with suppress(BrokenPipeError, SandboxLost):  # whoever waits for the reply finds out
        await channel.write(data)
        await channel.write_eof()


def unrunnable(command: str) -> str | None:
    if "\0" in command:
        return "Not run: bash cannot take a NUL character. Write it as an escape, as in printf '\\0'."
    if len(command) > LARGEST_COMMAND:
        return f"Not run: a command may have {LARGEST_COMMAND:,} characters at most."
    try:
        command.encode(errors="surrogateescape")
    except UnicodeEncodeError:
        return "Not run: the command holds half of a surrogate pair, which is not text."
    return None
