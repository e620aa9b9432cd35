"""Slow work that runs should do once between them, such as a build or a setup."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path

lazy from filelock import AsyncFileLock, Timeout


@asynccontextmanager
async def one_at_a_time(path: Path, waiting: Callable[[], None]) -> AsyncIterator[None]:
    """Holds the lock file against other tasks and processes. Calls `waiting` if one of them has it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = AsyncFileLock(path, run_in_executor=False)
    try:
        await lock.acquire(blocking=False)
    except Timeout:
        waiting()
        await lock.acquire()
    try:
        yield
    finally:
        await lock.release()
