"""One concurrency limit and one budget for all of a workflow's children."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from agent import events
from agent.config import SECONDS, Backend, Settings
from agent.errors import InputError
from agent.runner.limits import spent_limit
from agent.runner.result import RunResult
from agent.runner.run import Parked
from agent.sandbox.engine import connect
from agent.workflow.state import WorkflowState
from agent.workflow.temporal.options import with_usable_remote

LONGEST = 7 * SECONDS["d"]
DEFAULT_TURNS = 50_000
BYTES_A_CHILD = 2 * 1024**3
MOST_BY_DEFAULT = 16
MOST_SHARED = 4
DEFAULT_ON_WORKERS = 100


def with_workflow_defaults(settings: Settings) -> Settings:
    if settings.max_time > LONGEST:
        raise InputError("A workflow may work for seven days at most. Lower --max-time.")
    defaults = {"max_time": LONGEST, "max_turns": DEFAULT_TURNS}
    if settings.temporal:
        defaults["concurrency"] = DEFAULT_ON_WORKERS
    return with_usable_remote(settings).overridden(
        {name: value for name, value in defaults.items() if name not in settings.model_fields_set}
    )


async def default_concurrency(backend: Backend) -> int:
    """Sized to the memory that the sandboxes share, of which the workflow's own takes a part too."""
    if backend == "docker":
        memory = (await (await connect()).ask(lambda engine: engine.info()))["MemTotal"]
    else:
        memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return max(2, min(MOST_BY_DEFAULT, int(memory) // BYTES_A_CHILD - 1))


class Budget:
    def __init__(self, state: WorkflowState, children: list[RunResult]) -> None:
        self._state = state
        self._turns = state.turns + sum(child.turns for child in children)
        self._cost = state.known_cost + sum(child.usage.cost_usd or 0 for child in children)
        self._exhausted: str | None = None

    @property
    def left(self) -> tuple[int, float]:
        """Turns and dollars."""
        return self._state.settings.max_turns - self._turns, self._state.settings.max_cost - self._cost

    def count(self, event: events.Event) -> None:
        if isinstance(event, events.Replied):
            self._cost += event.usage.cost_usd or 0

    def exhaust(self, reason: str) -> None:
        self._exhausted = reason

    def raise_if_exhausted(self) -> None:
        if self._exhausted:
            raise Parked("stopped", self._exhausted)

    def check(self) -> None:
        if reason := spent_limit(self._state.id, self._state.settings, self._turns, self._cost):
            self.exhaust(reason)
        self.raise_if_exhausted()

    def take_turn(self) -> None:
        """A turn counts from when it is asked for, so that children who ask at once cannot overshoot."""
        self.check()
        self.count_turn()

    def count_turn(self) -> None:
        self._turns += 1


class Seat:
    """The right to work, which a child gives up while it waits for a person."""

    def __init__(self, limits: list[asyncio.Semaphore]) -> None:
        self._limits = limits
        self._held: list[asyncio.Semaphore] = []

    async def take(self) -> None:
        for limit in self._limits[len(self._held) :]:
            await limit.acquire()
            self._held.append(limit)

    def leave(self) -> None:
        while self._held:
            self._held.pop().release()


class Seats:
    def __init__(self, concurrency: int) -> None:
        self._any = asyncio.Semaphore(concurrency)
        self._shared = asyncio.Semaphore(min(MOST_SHARED, (concurrency + 1) // 2))

    @asynccontextmanager
    async def seat(self, *, shared: bool) -> AsyncIterator[Seat]:
        seat = Seat([self._shared, self._any] if shared else [self._any])
        try:
            await seat.take()
            yield seat
        finally:
            seat.leave()
