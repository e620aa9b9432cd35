"""When a request may go out. Every agent in the process shares this, so they back off together."""

import asyncio
import random
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable
from contextlib import asynccontextmanager, suppress

from agent.llm.failures import Failure, Kind

FIRST_WAIT = 1.0
LONGEST_BACKOFF = 60.0
LONGEST_RETRY_AFTER = 600.0
LONGEST_HEAD_START = 5.0

_paused_until: dict[Hashable, float] = {}
_going_ahead: dict[Hashable, asyncio.Event] = {}


async def with_retries[T](
    send: Callable[[], Awaitable[T]], provider: Hashable, retries: int, notify: Callable[[Failure, float], object]
) -> T:
    """Sends until it works, fails for good, or is told to wait so long that the run had better park."""
    failures = 0
    while True:
        while (pause := _paused_until.get(provider, 0) - time.monotonic()) > 0:
            # Agents that waited together must not all come back in the same instant.
            await asyncio.sleep(pause * random.uniform(1, 1.2))
        try:
            return await send()
        except Failure as failure:
            if failure.kind is not Kind.PASSING or failures >= retries:
                raise
            if (failure.retry_after or 0) > LONGEST_RETRY_AFTER:
                raise Failure(Kind.QUOTA, f"{failure} (try again in {failure.retry_after:.0f} s)") from None
            backoff = min(FIRST_WAIT * 2 ** min(failures, 16), LONGEST_BACKOFF) * random.uniform(0.5, 1)
            wait = backoff if failure.retry_after is None else failure.retry_after
            _paused_until[provider] = max(_paused_until.get(provider, 0), time.monotonic() + wait)
            failures += 1
            notify(failure, wait)


@asynccontextmanager
async def one_ahead(prefix: Hashable) -> AsyncIterator[Callable[[], None]]:
    """Of requests that start alike and at once, lets one write Claude's cache so that the others read it.

    Yields a function to call when the reply starts, which is when the entry becomes readable.
    """
    key = (asyncio.get_running_loop(), prefix)
    if key in _going_ahead:
        with suppress(TimeoutError):
            await asyncio.wait_for(_going_ahead[key].wait(), LONGEST_HEAD_START)
        yield lambda: None
        return
    started = _going_ahead[key] = asyncio.Event()
    try:
        yield started.set
    finally:
        started.set()
        del _going_ahead[key]
