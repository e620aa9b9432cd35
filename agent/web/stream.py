"""Event streams. One says only that something has changed, and the browser then asks for its page again."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Hashable
from contextlib import suppress

from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from agent.api.watching import listing_mark, watch
from agent.errors import AgentError

POLL_SECONDS = 0.15
AGE_SECONDS = 30
CLOCK_SECONDS = 3
CHANGED = "retry: 1000\ndata: changed\n\n"


async def of_runs(request: Request) -> Response:
    return _changes(request, lambda: (listing_mark(), time.time() // AGE_SECONDS))


async def of_run(request: Request) -> Response:
    run_id = watch(request.path_params["run"]).row.id

    def mark() -> Hashable:
        watched = watch(run_id)
        return watched.mark(), time.time() // (CLOCK_SECONDS if watched.at_work else AGE_SECONDS)

    return _changes(request, mark)


def _changes(request: Request, mark: Callable[[], Hashable]) -> Response:
    async def messages() -> AsyncIterator[str]:
        seen = None
        with suppress(AgentError):  # The run was removed, which its page will now say.
            while not request.app.state.closing():
                if (now := mark()) != seen:
                    seen = now
                    yield CHANGED
                await asyncio.sleep(POLL_SECONDS)
            return
        yield CHANGED

    return StreamingResponse(messages(), media_type="text/event-stream")
