"""How many children a worker takes. As on one machine, a child that waits for a person takes no one's place."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from temporalio.worker import (
    CustomSlotSupplier,
    SlotMarkUsedContext,
    SlotPermit,
    SlotReleaseContext,
    SlotReserveContext,
)


class Slots(CustomSlotSupplier):
    def __init__(self, count: int) -> None:
        self._free, self._changed = count, asyncio.Event()
        self._loop = asyncio.get_running_loop()

    async def reserve_slot(self, ctx: SlotReserveContext) -> SlotPermit:
        while self._free <= 0:
            self._changed.clear()
            await self._changed.wait()
        self._free -= 1
        return SlotPermit()

    def try_reserve_slot(self, ctx: SlotReserveContext) -> None:
        """Every child goes through the queue, so that no worker jumps it."""

    def mark_slot_used(self, ctx: SlotMarkUsedContext) -> None:
        """A slot counts from when it is reserved."""

    def release_slot(self, ctx: SlotReleaseContext) -> None:
        with suppress(RuntimeError):  # Temporal calls from a thread of its own, even after the loop has closed.
            self._loop.call_soon_threadsafe(self._add, 1)

    @contextmanager
    def lent(self) -> Iterator[None]:
        """The child goes on at once afterwards, and the worker takes no other until it is within its count again."""
        self._add(1)
        try:
            yield
        finally:
            self._add(-1)

    def _add(self, count: int) -> None:
        self._free += count
        self._changed.set()
