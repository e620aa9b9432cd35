"""Finds out what setup did to the disk. Runs inside the sandbox: standard library only, Python 3.8 and later.

It takes one JSON request on stdin and prints one JSON reply.
"""

from __future__ import annotations

import json
import mmap
import os
import shutil
import stat
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

# A file's access time is updated when it is older than the file's content, even on a `relatime` mount.
NEVER_READ = 1_000_000_000
CLOCK_TICK = 0.02
GIT_HEAD = ".git/HEAD"


def forget_reads(path: str) -> None:
    os.utime(path, ns=(NEVER_READ, os.lstat(path).st_mtime_ns), follow_symlinks=False)


def watch(paths: list[str]) -> dict[str, Any]:
    """Marks the paths as unread. Replies with the disk's time, and whether it records reads at all."""
    for path in [*paths, GIT_HEAD]:
        with suppress(FileNotFoundError):
            forget_reads(path)
    with tempfile.TemporaryDirectory(dir=".") as folder:
        canary = os.path.join(folder, "canary")
        with open(canary, "w") as file:
            file.write("read me")
        forget_reads(canary)
        # On some file systems `cp` shares blocks and reads nothing, so it is the reader to try.
        subprocess.run(["cp", canary, canary + "-copy"], check=False)
        status = os.stat(canary)
    time.sleep(CLOCK_TICK)
    return {"since": status.st_ctime_ns, "records_reads": status.st_atime_ns != NEVER_READ}


def used(paths: list[str], since: int) -> list[str]:
    """The paths that were read, changed, linked or removed since `watch`."""

    def is_used(path: str) -> bool:
        try:
            status = os.lstat(path)
        except OSError:
            return True
        return not stat.S_ISREG(status.st_mode) or status.st_atime_ns != NEVER_READ or status.st_ctime_ns > since

    return [path for path in [*paths, GIT_HEAD] if is_used(path)]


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
    request = json.load(sys.stdin)
    json.dump(globals()[request.pop("action")](**request), sys.stdout)
