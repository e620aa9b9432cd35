"""Starting, reaping and killing processes. Killing never forks, so it works at the process limit."""

from __future__ import annotations

import asyncio
import ctypes
import os
import signal
import subprocess
import sys
from contextlib import suppress
from typing import Any, NamedTuple

PR_SET_DUMPABLE = 4
PR_SET_CHILD_SUBREAPER = 36
PAGE = os.sysconf("SC_PAGE_SIZE")
_prctl = ctypes.CDLL(None).prctl if sys.platform == "linux" else None


class Process(NamedTuple):
    pid: int
    parent: int
    session: int
    threads: int


def prctl(option: int, value: int) -> None:
    if _prctl:
        _prctl(option, value, 0, 0, 0)


def adopt_orphans() -> None:
    """Outlasts exec, so that a daemon which leaves its session still counts as a descendant."""
    prctl(PR_SET_CHILD_SUBREAPER, 1)


def descendants(root: int) -> list[Process]:
    """The living ones, each after its parent."""
    children: dict[int, list[Process]] = {}
    for name in os.listdir("/proc") if sys.platform == "linux" else ():
        with suppress(OSError, ValueError, IndexError), open(f"/proc/{int(name)}/stat", "rb") as stat:
            fields = stat.read().rpartition(b")")[2].split()
            process = Process(int(name), int(fields[1]), int(fields[3]), int(fields[17]))
            if fields[0] != b"Z" or process.threads > 1:
                children.setdefault(process.parent, []).append(process)
    found = children.pop(root, [])
    for process in found:
        found.extend(children.pop(process.pid, []))
    return found


def private_memory(pid: int) -> int:
    with suppress(OSError, IndexError), open(f"/proc/{pid}/statm") as statm:
        pages = statm.read().split()
        return (int(pages[1]) - int(pages[2])) * PAGE
    return 0


def send_signal(pid: int, number: int = signal.SIGKILL) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.kill(pid, number)


def kill_descendants(root: int) -> None:
    """Goes on until a look finds nobody new, since they may fork while we look.

    Parents go first, or a shell would add "Killed" to the output.
    """
    killed: set[int] = set()
    while fresh := [process.pid for process in descendants(root) if process.pid not in killed]:
        for pid in fresh:
            send_signal(pid)
        killed.update(fresh)


class Child:
    def __init__(self, pid: int) -> None:
        self.pid = pid
        self.exit_code: int | None = None
        self._ended = asyncio.Event()

    async def wait(self, timeout: float | None = None) -> bool:
        """Whether it ended in time."""
        with suppress(asyncio.TimeoutError):
            await asyncio.wait_for(self._ended.wait(), timeout)
        return self._ended.is_set()

    def ended(self, status: int) -> None:
        self.exit_code = 128 + os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)
        self._ended.set()

    def kill(self) -> None:
        """Ends it with all its descendants. It goes last, because its orphans must stay its own until then."""
        if self.exit_code is None:
            send_signal(self.pid, signal.SIGSTOP)
            kill_descendants(self.pid)
            send_signal(self.pid)
        send_signal(-self.pid)


class Children:
    """The guest is init, so it reaps everything, and tells the children that it started itself."""

    def __init__(self) -> None:
        self._living: dict[int, Child] = {}
        adopt_orphans()
        asyncio.get_running_loop().add_signal_handler(signal.SIGCHLD, self._reap)

    def start(self, argv: list[str], *, adopts: bool = True, **options: Any) -> Child:
        """A program that starts no daemon need not adopt any, which spares a slow copy of this whole process."""
        prepare = adopt_orphans if adopts else None
        process = subprocess.Popen(argv, start_new_session=True, preexec_fn=prepare, **options)  # noqa: PLW1509
        process.returncode = 0  # or Popen would compete with `_reap` for the real one
        # When memory runs out, the kernel should pick any command before it picks the guest.
        with suppress(OSError), open(f"/proc/{process.pid}/oom_score_adj", "w") as score:
            score.write("1000")
        child = self._living[process.pid] = Child(process.pid)
        return child

    def kill_all(self) -> None:
        kill_descendants(os.getpid())
        for child in self._living.values():
            child.kill()

    def _reap(self) -> None:
        with suppress(ChildProcessError):
            while (reaped := os.waitpid(-1, os.WNOHANG))[0]:
                if child := self._living.pop(reaped[0], None):
                    child.ended(reaped[1])
