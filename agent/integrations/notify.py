"""Runs the user's `notify` command. Whatever becomes of it, the run goes on."""

import asyncio
import os
import signal
from asyncio.subprocess import DEVNULL, PIPE
from collections.abc import Callable
from contextlib import suppress
from tempfile import TemporaryFile

from agent.config import home
from agent.runner.result import RunResult

PATIENCE_SECONDS = 30


class Notifier:
    def __init__(self, command: str, complain: Callable[[str], None]) -> None:
        self._command, self._complain = command, complain
        self._sending: asyncio.Task[None] | None = None

    def send(self, result: RunResult) -> None:
        """Returns at once. The results reach the command in order."""
        self._sending = asyncio.create_task(self._deliver(result, self._sending))

    async def finish(self) -> None:
        if self._sending:
            await self._sending

    async def _deliver(self, result: RunResult, earlier: asyncio.Task[None] | None) -> None:
        if earlier:
            await earlier
        try:
            problem = await self._run(result.model_dump_json().encode() + b"\n")
        except OSError as error:
            problem = f"could not start: {error}"
        if problem:
            self._complain(f"Your `notify` command {problem}".rstrip())

    async def _run(self, data: bytes) -> str | None:
        # A file and not a pipe, which something that the command leaves running would hold open.
        with TemporaryFile() as errors:
            process = await asyncio.create_subprocess_shell(
                self._command, stdin=PIPE, stdout=DEVNULL, stderr=errors, cwd=home(), start_new_session=True
            )
            try:
                await asyncio.wait_for(process.communicate(data), PATIENCE_SECONDS)
            except TimeoutError:
                return f"took over {PATIENCE_SECONDS:g} s, and was ended."
            finally:
                if process.returncode is None:
                    with suppress(ProcessLookupError):
                        os.killpg(process.pid, signal.SIGKILL)
                    await process.wait()
            errors.seek(0)
            said = " ".join(errors.read(500).decode(errors="replace").split())
        return f"exited {process.returncode}. {said}" if process.returncode else None
