"""The limits on memory and processes: noticing when an engine enforces them, and enforcing them where none does."""

from __future__ import annotations

import asyncio
import os
import re
import resource
from collections import Counter
from contextlib import suppress
from pathlib import Path

from .processes import descendants, private_memory, send_signal

CGROUP = Path("/sys/fs/cgroup")
SPARE_PROCESSES = 8
WATCH_EVERY = 0.25


def cgroup_file(*names: str) -> Path | None:
    return next((CGROUP / name for name in names if (CGROUP / name).exists()), None)


def read_count(path: Path | None, label: str = "") -> int:
    with suppress(OSError):
        if path and (match := re.search(rf"^{label}(\d+)", path.read_text(), re.MULTILINE)):
            return int(match[1])
    return 0


def stop_runaway_forks(ceiling: int) -> None:
    """They are quicker than any watcher. Before Linux 5.14 this limit would count the user's other processes too."""
    if [int(number) for number in re.findall(r"\d+", os.uname().release)[:2]] >= [5, 14]:
        with suppress(ValueError, OSError):  # it is lower already
            resource.setrlimit(resource.RLIMIT_NPROC, (ceiling, ceiling))


class Limits:
    """`keeper` is "engine", "guest" or "nobody"."""

    def __init__(self, keeper: str, memory_mb: int, processes: int) -> None:
        self._memory = memory_mb * 1024 * 1024
        self._processes = processes
        self._memory_kills = 0
        self._process_kills = 0
        self._memory_events = self._process_count = None
        if keeper == "engine":
            self._memory_events = cgroup_file("memory.events", "memory/memory.oom_control")
            self._process_count = cgroup_file("pids.current", "pids/pids.current")
        elif keeper == "guest":
            stop_runaway_forks(2 * processes)
            self._watcher = asyncio.ensure_future(self._watch())

    def memory_kills(self) -> int:
        return self._memory_kills + read_count(self._memory_events, "oom_kill ")

    def take_notes(self) -> list[str]:
        killed, self._process_kills = self._process_kills, 0
        note = f"the sandbox hit its limit of {self._processes} processes, so the largest group ({killed}) was killed"
        return [note] if killed else []

    async def make_room(self) -> None:
        """Without this, a sandbox that is full of processes could not even run `kill`."""
        for _ in range(20):
            if read_count(self._process_count) <= self._processes - SPARE_PROCESSES:
                return
            if not self._process_kills or len(descendants(os.getpid())) > self._processes - 2 * SPARE_PROCESSES:
                self._kill_largest_group()
            await asyncio.sleep(0.05)

    def _kill_largest_group(self) -> None:
        """A group is a session, or all those processes that have a session to themselves."""
        living = descendants(os.getpid())
        members = Counter(process.session for process in living)
        groups = {process: process.session if members[process.session] > 1 else 0 for process in living}
        sizes: Counter[int] = Counter()
        for process, group in groups.items():
            sizes[group] += process.threads
        for largest, _ in sizes.most_common(1):
            for process in (process for process, group in groups.items() if group == largest):
                send_signal(-process.pid)  # a signal to a process group also catches those forked since we looked
                send_signal(process.pid)
                self._process_kills += 1

    async def _watch(self) -> None:
        while True:
            await asyncio.sleep(WATCH_EVERY)
            living = descendants(os.getpid())
            if sum(process.threads for process in living) > self._processes:
                self._kill_largest_group()
            sizes = sorted((private_memory(process.pid), process.pid) for process in living)
            while sum(size for size, _ in sizes) > self._memory:
                send_signal(sizes.pop()[1])
                self._memory_kills += 1
