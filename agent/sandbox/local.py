"""What the back ends without an engine share: the guest is our own child, and its disk a folder under AGENT_HOME."""

import asyncio
import os
import shutil
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from subprocess import PIPE
from typing import Literal

from agent.config import Backend, home
from agent.errors import InputError, SandboxError
from agent.sandbox.guest.wire import WINDOW
from agent.sandbox.launch import GuestFailed, guest_command
from agent.sandbox.sandbox import Sandbox
from agent.sandbox.spec import SandboxSpec

LOCAL_BACKENDS: tuple[Backend, ...] = ("bubblewrap", "none")
# What tells programs where they are installed. Nothing else of the user's environment is passed on.
INHERITED = ("PATH", "LANG", "LC_ALL", "TZ", "USER", "BASH_ENV", "JAVA_HOME", "GOROOT", "LD_LIBRARY_PATH")
STOP_SECONDS = 10


def disks(backend: Backend) -> Path:
    return home() / "sandboxes" / backend


class LocalMachine:
    user = ""

    def __init__(self, backend: Backend, name: str) -> None:
        self.backend = backend
        self.keeper_of_limits: Literal["engine", "guest", "nobody"] = "nobody" if backend == "none" else "guest"
        self.disk = disks(backend) / name
        self.fresh = not self.disk.exists()
        self.repo_dir = str(self.folder("workspace"))
        self.state_dir = str(self.folder("state"))
        self.errors = bytearray()

    def folder(self, name: str) -> Path:
        try:
            self.disk.mkdir(mode=0o700, parents=True, exist_ok=True)
            (self.disk / name).mkdir(exist_ok=True)
        except OSError as error:
            raise InputError(f"Cannot make {self.disk}: {error.strerror}. Check AGENT_HOME.") from None
        return self.disk / name

    async def start(self, argv: Sequence[str], env: Mapping[str, str], spec: SandboxSpec) -> Sandbox:
        # In a session of its own, so that Ctrl-C reaches us alone and we close it in good order.
        self._process = await asyncio.create_subprocess_exec(
            *argv, stdin=PIPE, stdout=PIPE, stderr=PIPE, env=env, cwd="/", start_new_session=True, limit=WINDOW
        )
        assert self._process.stdin and self._process.stdout and self._process.stderr
        self._stdin, self._stdout = self._process.stdin, self._process.stdout
        self._collecting = asyncio.ensure_future(self._collect_errors(self._process.stderr))
        try:
            return await Sandbox.start(self, spec)
        except SandboxError as error:
            if self.fresh:
                await self.discard()
            missing = error.missing if isinstance(error, GuestFailed) else []
            reason = f"this machine lacks {', '.join(missing)}. Install that" if missing else str(error).rstrip(".")
            raise InputError(f"Cannot start a sandbox on the {self.backend} back end: {reason}.") from None

    async def read(self) -> bytes:
        data = await self._stdout.read(WINDOW)
        if not data:
            await asyncio.wait([self._collecting], timeout=1)
        return data

    def write(self, data: bytes) -> None:
        if not self._stdin.is_closing():
            self._stdin.write(data)

    async def stop(self) -> None:
        self._stdin.close()
        try:
            async with asyncio.timeout(STOP_SECONDS):
                while await self._stdout.read(WINDOW):
                    pass
                await self._process.wait()
        except TimeoutError:
            with suppress(ProcessLookupError):
                self._process.kill()

    async def snapshot(self, tag: str) -> bool:
        return False

    async def discard(self) -> None:
        await remove_disk(self.disk)

    async def _collect_errors(self, stderr: asyncio.StreamReader) -> None:
        while data := await stderr.read(WINDOW):
            self.errors = (self.errors + data)[-4000:]


async def open_unconfined(spec: SandboxSpec) -> Sandbox:
    """The `none` back end: no walls, only a clean environment and a folder of its own."""
    machine = LocalMachine("none", spec.name)
    machine.repo_dir = spec.workdir or machine.repo_dir
    env = {name: os.environ[name] for name in INHERITED if name in os.environ}
    env["HOME"] = str(machine.folder("home"))
    return await machine.start(guest_command(sys.executable), env, spec)


async def remove_disk(disk: Path) -> None:
    def remove() -> None:
        # Commands leave read-only folders behind, as Go's module cache does.
        for parent, folders, _ in os.walk(disk):
            for path in (os.path.join(parent, name) for name in folders):
                if not os.path.islink(path):
                    with suppress(OSError):
                        os.chmod(path, 0o700)
        shutil.rmtree(disk)

    if disk.exists():
        try:
            await asyncio.to_thread(remove)
        except OSError as error:
            raise SandboxError(f"Cannot remove {disk}: {error}.") from None
