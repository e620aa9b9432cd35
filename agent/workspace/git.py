"""Runs the host's git so that no hook, monitor or inherited variable takes part."""

import asyncio
import contextlib
import os
from asyncio.subprocess import PIPE, Process
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from agent.errors import GitError, InputError

CHUNK = 256 * 1024
CONFIG = {
    "core.hooksPath": os.devnull,
    "core.fsmonitor": "",
    "core.splitIndex": "false",
    "core.untrackedCache": "false",
    "core.safecrlf": "false",
    "gc.auto": "0",
    "maintenance.auto": "false",
    "protocol.allow": "never",
}
VARIABLES = {"GIT_OPTIONAL_LOCKS": "0", "GIT_NO_REPLACE_OBJECTS": "1", "GIT_NO_LAZY_FETCH": "1", "LC_ALL": "C"}
# These say where git and the user's config are. Any other GIT_ variable may point at some other repo.
INHERITED = {"GIT_EXEC_PATH", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM"}

Source = Callable[[], Awaitable[bytes]]


@dataclass(frozen=True)
class Git:
    folder: Path
    variables: Mapping[str, str] = field(default_factory=dict)
    config: Mapping[str, str] = field(default_factory=dict)

    def using(self, config: Mapping[str, str] | None = None, **variables: str | Path) -> Git:
        added = {name: str(value) for name, value in variables.items()}
        return replace(self, variables={**self.variables, **added}, config={**self.config, **(config or {})})

    async def __call__(self, *args: str, stdin: bytes = b"") -> bytes:
        async with self.start(*args) as process:
            output, errors = await process.communicate(stdin)
        check(args[0], process.returncode, errors)
        return output

    async def text(self, *args: str, stdin: bytes = b"") -> str:
        return os.fsdecode(await self(*args, stdin=stdin)).removesuffix("\n")

    async def ask(self, *args: str) -> str | None:
        """The output of a command whose failure means no."""
        try:
            return await self.text(*args)
        except GitError:
            return None

    async def consume(self, source: Source, *args: str) -> None:
        """Runs a command on input of any size."""
        async with self.start(*args) as process:
            assert process.stdin
            with contextlib.suppress(ConnectionError):  # It gave up early, and says why below.
                while chunk := await source():
                    process.stdin.write(chunk)
                    await process.stdin.drain()
            process.stdin.close()
            _, errors = await process.communicate()
        check(args[0], process.returncode, errors)

    @contextlib.asynccontextmanager
    async def produce(self, *args: str, stdin: bytes) -> AsyncIterator[Source]:
        """Runs a command whose output may be of any size."""
        async with self.start(*args) as process:
            assert process.stdin and process.stdout
            output = process.stdout
            process.stdin.write(stdin)
            process.stdin.close()
            yield lambda: output.read(CHUNK)
            _, errors = await process.communicate()
        check(args[0], process.returncode, errors)

    @contextlib.asynccontextmanager
    async def start(self, *args: str, stderr: int = PIPE) -> AsyncIterator[Process]:
        options = [part for name, value in {**CONFIG, **self.config}.items() for part in ("-c", f"{name}={value}")]
        env = {name: value for name, value in os.environ.items() if name in INHERITED or not name.startswith("GIT_")}
        try:
            process = await asyncio.create_subprocess_exec(
                *("git", "-C", str(self.folder), *options, *args),
                env={**env, **VARIABLES, **self.variables},
                stdin=PIPE,
                stdout=PIPE,
                stderr=stderr,
                limit=CHUNK,
                start_new_session=True,  # Ctrl-C is for the run, which still has a branch to deliver.
            )
        except FileNotFoundError:
            raise InputError("git is not installed. Install it, and try again.") from None
        try:
            yield process
        finally:
            if process.returncode is None:
                with contextlib.suppress(ProcessLookupError):
                    process.terminate()  # On this signal git removes its locks.
                assert process.stdin
                process.stdin.close()
                await process.communicate()


def check(command: str, exit_code: int | None, errors: bytes) -> None:
    if exit_code:
        reason = " ".join(errors.decode(errors="replace").split())[-600:]
        raise GitError(f"git {command} failed: {reason or f'exit code {exit_code}'}")
