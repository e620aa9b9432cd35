"""`agent shell`: a person steps into a run's sandbox."""

import posixpath
from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack, asynccontextmanager
from pathlib import Path

from agent import events
from agent.api import shell_guest
from agent.api.shell_guest import frame, parse
from agent.api.viewing import WORKFLOW
from agent.errors import InputError, RunBusy, SandboxError
from agent.runner.checker import Checker
from agent.runner.handiwork import hand_over, take_in_handiwork, visit_file
from agent.runner.ownership import owning, record_halt
from agent.runner.requests import accept_posted
from agent.runner.result import result_of
from agent.runner.run import Run, Surroundings
from agent.runner.start import equip
from agent.runner.state import RunState
from agent.runner.workbench import Workbench
from agent.sandbox import Channel
from agent.store import open_store

Size = tuple[int, int]
"""Rows and columns."""

REOPENED = "It was changed by hand, and is not verified until it is resumed."


class Bash:
    """A bash in the sandbox, on a terminal or on pipes."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel

    async def type(self, data: bytes) -> None:
        """On pipes, no data ends the input."""
        await self._channel.write(frame(b"i", data))

    async def resize(self, size: Size) -> None:
        await self._channel.write(frame(b"w", b"%d %d" % size))

    async def watch(self, show: Callable[[int, bytes], None]) -> int:
        """Hands each piece of output to `show`, with 1 or 2 for its stream. Returns bash's exit code."""
        rest = b""
        while data := await self._channel.read():
            *lines, rest = (rest + data).split(b"\n")
            for kind, content in map(parse, lines):
                if kind == b"x":
                    return int(content)
                show(1 if kind == b"1" else 2, content)
        raise SandboxError("The shell ended without an exit code.")


@asynccontextmanager
async def open_shell(run_id: str, size: Size | None, tell: Callable[[str], None]) -> AsyncIterator[Bash]:
    """With a `size`, on a terminal. However the block ends, the changes join the run, and `tell` hears how."""
    async with _at_hand(run_id, tell) as run:
        sandbox = await hand_over(run)
        # The history would otherwise lie where the model can read it.
        env = {"HISTFILE": "/dev/null"} | ({"TERM": "xterm-256color"} if size else {})
        channel = await sandbox.spawn(
            [sandbox.python, "-I", "-S", "-c", Path(shell_guest.__file__).read_text(encoding="utf-8")],
            cwd=posixpath.join(sandbox.repo_dir, run.state.started.subfolder),
            env=env,
        )
        try:
            await channel.write(frame(b"w", b"%d %d" % size) if size else frame(b"p", b""))
            yield Bash(channel)
        finally:
            await channel.close()
            for line in [*run.bench.traffic.note().splitlines(), *await take_in_handiwork(run)]:
                tell(line)
            if run.state.reopened:
                record_halt(run.log, events.Halted(status="stopped", reason=REOPENED), lambda: result_of(run.state))
                tell(f"The run is not verified until you resume it: agent resume {run.state.id}")


@asynccontextmanager
async def _at_hand(run_id: str, progress: Callable[[str], None]) -> AsyncIterator[Run]:
    """The run with its sandbox started as a resume would start it, but with no model."""
    store = open_store()
    row = store.find(run_id)
    if row.kind == WORKFLOW or row.parent:
        raise InputError(
            "A workflow rebuilds its sandboxes from its script, so changes made by hand would be lost. "
            f"Check out its branch instead: `agent status {row.parent or row.id}` names it."
        )
    with ExitStack() as held:
        try:
            log, state = held.enter_context(owning(store, row.id, RunState))
        except RunBusy:
            raise RunBusy(
                f"Run {row.id} is at work, or has a shell open. Park it with `agent stop {row.id}`, then try again."
            ) from None
        accept_posted(log, state, at_work=False)
        bench = Workbench(log, state, progress)
        run = Run(log, state, Surroundings(progress=progress), bench, Checker(log, state, bench, progress))
        try:
            await equip(run)
            yield run
        finally:
            ended = state.halted is not None and state.halted.status in ("done", "failed")
            await (bench.discard() if ended and not visit_file(store, state.id).exists() else bench.close())
            store.set_result(state.id, None)
