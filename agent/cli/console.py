"""Joins this process's terminal, or its pipes, to a bash in the sandbox."""

import asyncio
import os
import signal
import sys
import termios
import threading
import tty
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, nullcontext, suppress

from agent.api.shell import Bash, Size
from agent.errors import SandboxError

CHUNK = 65536


def terminal_size() -> Size | None:
    """None unless a person is at both ends."""
    if not (os.isatty(0) and os.isatty(1)):
        return None
    columns, rows = os.get_terminal_size(1)
    return rows, columns


async def join(bash: Bash, *, on_terminal: bool) -> int:
    """Returns bash's exit code."""
    loop = asyncio.get_running_loop()
    with _raw_terminal(bash) if on_terminal else nullcontext():
        # A thread, because stdin may be a plain file, which an event loop cannot watch.
        threading.Thread(target=_pass_input, args=(bash, loop), daemon=True).start()
        return await bash.watch(_show)


@contextmanager
def _raw_terminal(bash: Bash) -> Iterator[None]:
    """Every key goes to the sandbox, Ctrl-C too, and so does each change of the window's size."""
    loop, before = asyncio.get_running_loop(), termios.tcgetattr(0)

    def resized() -> None:
        if size := terminal_size():
            asyncio.run_coroutine_threadsafe(bash.resize(size), loop)

    tty.setraw(0, termios.TCSADRAIN)
    loop.add_signal_handler(signal.SIGWINCH, resized)
    try:
        yield
    finally:
        loop.remove_signal_handler(signal.SIGWINCH)
        with suppress(termios.error):  # The window may be gone.
            termios.tcsetattr(0, termios.TCSADRAIN, before)


def _pass_input(bash: Bash, loop: asyncio.AbstractEventLoop) -> None:
    # Any of these means that the shell or the terminal has ended, which `watch` or a signal reports.
    with suppress(OSError, SandboxError, RuntimeError, CancelledError):
        while True:
            data = os.read(0, CHUNK)
            asyncio.run_coroutine_threadsafe(bash.type(data), loop).result()
            if not data:
                return


def _show(stream: int, data: bytes) -> None:
    output = (sys.stdout if stream == 1 else sys.stderr).buffer
    output.write(data)
    output.flush()
