"""Work that nobody awaits. Both the host and the guest use this module."""

from __future__ import annotations

import asyncio
from typing import Any, Awaitable


class Tasks:
    """Holds each task until it ends, since the event loop alone would let it be collected."""

    def __init__(self) -> None:
        self.running: set[asyncio.Future[Any]] = set()

    def start(self, work: Awaitable[Any]) -> None:
        task = asyncio.ensure_future(work)
        self.running.add(task)
        task.add_done_callback(self.running.discard)
