"""Finds out what setup did to the disk. Runs inside the sandbox: standard library only, Python 3.8 and later.

It takes one line of JSON on stdin and prints one JSON reply.
"""

from __future__ import annotations

import ctypes
import json
import mmap
import os
import select
import shutil
import stat
import struct
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress

CLOCK_TICK = 0.02
GIT_HEAD = ".git/HEAD"
IN_OPEN, IN_Q_OVERFLOW = 0x20, 0x4000
EVENT = struct.Struct("iIII")  # watch, kind, cookie, length of the name


def now() -> int:
    """The disk's own clock, which moves in ticks: every earlier write is before this, and every later one after."""
    time.sleep(CLOCK_TICK)
    with tempfile.TemporaryFile(dir=".") as file:
        return os.fstat(file.fileno()).st_ctime_ns


def opened(paths: list[str]) -> list[str]:
    """Prints a line once it is watching. When stdin ends, replies with those of the paths that were opened.

    Access times would not do: on an overlay, `cp` leaves them as they were.
    """
    libc = ctypes.CDLL(None)
    events = libc.inotify_init1(os.O_NONBLOCK)
    folders = {
        libc.inotify_add_watch(events, os.fsencode(folder or "."), IN_OPEN): folder
        for folder in set(map(os.path.dirname, paths))
    }
    print(flush=True)
    if -1 in folders:
        return paths
    seen = set()
    os.listdir(".git")  # With this, no event at all means that the file system sends none.
    while events in select.select([events, sys.stdin], [], [])[0]:
        data, offset = os.read(events, 1 << 20), 0
        while offset < len(data):
            watch, kind, _, length = EVENT.unpack_from(data, offset)
            if kind & IN_Q_OVERFLOW:
                return paths
            offset += EVENT.size + length
            seen.add(os.path.join(folders[watch], os.fsdecode(data[offset - length : offset].rstrip(b"\0"))))
    return [path for path in paths if path in seen] if seen else paths


def changed(paths: list[str], since: int) -> list[str]:
    """The paths that were written, linked or removed since then, and all links, as following one leaves no trace."""

    def counts(path: str) -> bool:
        try:
            status = os.lstat(path)
        except OSError:
            return True
        return not stat.S_ISREG(status.st_mode) or status.st_ctime_ns >= since

    return list(filter(counts, paths))


def remove(paths: list[str]) -> None:
    for path in paths:
        if os.path.isdir(path) and not os.path.islink(path):
            shutil.rmtree(path)
        elif os.path.lexists(path):
            os.unlink(path)


def written_since(roots: list[str], since: int) -> Iterator[tuple[str, os.stat_result]]:
    for root in roots:
        for folder, folders, files in os.walk(os.path.expanduser(root)):
            for name in folders + files:
                with suppress(OSError):
                    path = os.path.join(folder, name)
                    if (status := os.lstat(path)).st_ctime_ns >= since:
                        yield path, status
            folders[:] = [name for name in folders if os.path.join(folder, name) not in ("/proc", "/sys", "/dev")]


def scrub(roots: list[str], since: int, secrets: list[str]) -> dict[str, list[str]]:
    """Overwrites the secrets in every file written since then, and removes what has one in its name."""
    needles = sorted(map(os.fsencode, secrets), key=len, reverse=True)
    scrubbed, failed = [], []
    for path, status in written_since(roots, since):
        try:
            names = os.path.basename(path) + (os.readlink(path) if stat.S_ISLNK(status.st_mode) else "")
            if any(secret in names for secret in secrets):
                remove([path])
                scrubbed.append(path)
            elif stat.S_ISREG(status.st_mode) and status.st_size and overwrite(path, status, needles):
                scrubbed.append(path)
        except OSError:
            failed.append(path)
    return {"scrubbed": scrubbed, "failed": failed}


def overwrite(path: str, status: os.stat_result, needles: list[bytes]) -> bool:
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        if not any(data.find(needle, 0) >= 0 for needle in needles):
            return False
    os.chmod(path, status.st_mode | stat.S_IWUSR)
    with open(path, "r+b") as writable, mmap.mmap(writable.fileno(), 0) as data:
        for needle in needles:
            start = 0
            while (start := data.find(needle, start)) >= 0:
                # The same length keeps binary files whole.
                data[start : start + len(needle)] = b"x" * len(needle)
                start += len(needle)
    os.chmod(path, status.st_mode)
    return True


if __name__ == "__main__":
    request = json.loads(sys.stdin.readline())
    json.dump(globals()[request.pop("action")](**request), sys.stdout)
