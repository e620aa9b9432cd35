"""One child on one worker: takes up its trail, runs it as at home, and pushes what it does."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from uuid import uuid4

from agent import events
from agent.config import Settings
from agent.errors import AgentError, GitError, InputError
from agent.runner.run import Parked, Surroundings
from agent.runner.state import RunState
from agent.sandbox import discard_sandbox
from agent.store import open_store
from agent.workflow.child import Order, child_settings, run_child
from agent.workflow.temporal.depot import Depot, forget_child
from agent.workflow.temporal.parcels import RemoteOrder, read_order
from agent.workflow.temporal.policy import WorkersBench, settings_for
from agent.workflow.temporal.remote import Batched, order_ref, trail_ref
from agent.workflow.temporal.service import Job, Outcome
from agent.workflow.temporal.slots import Slots
from agent.workflow.temporal.trail import Trail, common_start, replace_run

PUSH_SECONDS = 1.0
FETCH_SECONDS = 2.0
WAITING_FETCH_SECONDS = 0.5
LONGEST_WAIT_FOR_ALLOWANCE = 60


class Superseded(AgentError):
    """Another attempt has the child now."""


class Attempt:
    def __init__(
        self,
        job: Job,
        depot: Depot,
        settings: Settings,
        slots: Slots,
        draining: asyncio.Event,
        say: Callable[[str], None],
    ) -> None:
        self._job, self._child, self._depot, self._own = job, job["child"], depot, settings
        self._slots, self._draining, self._say = slots, draining, say
        self._store, self._trail, self._author = open_store(), Trail(depot.remote, self._child), uuid4().hex
        self._state = RunState(self._child, [])
        self._order: RemoteOrder
        self._order_commit: str | None = None
        self._unwritten: list[events.Event] = []
        self._written: list[str | None] = []
        """The commit that the remote is known to have, and those made since."""
        self._push = Batched(self._push_trail)
        self._posted = 0
        self._has_new_step = False
        self._outcome: Outcome = "halted"

    async def run(self, *, first: bool) -> Outcome:
        try:
            await self._take_up(first=first)
            try:
                await self._work()
            finally:
                await self._push()
        except Superseded:
            await forget_child(self._child, with_sandbox=True)
            self._depot.origin.ledger(self._child).clear()
            raise
        if self._state.conclusion:
            await forget_child(self._child, with_sandbox=False)
        return self._outcome

    async def _take_up(self, *, first: bool) -> None:
        await self._depot.refresh()
        if order_ref(self._child) not in self._depot.copies:
            raise InputError(f"The git remote {self._depot.remote.url} has no order for {self._child} as seen here.")
        tip, ours = self._depot.copies.get(trail_ref(self._child)), self._store.events(self._child)
        theirs = await self._trail.read(tip)
        self._written, self._posted = [tip], self._trail.taken
        if common_start(ours, theirs) == len(theirs):
            # Nobody else has worked on it since this worker did, so its sandbox here is good, even in mid-step.
            self._unwritten = ours[len(theirs) :]
            for request_id, _ in self._store.inbox(self._child):
                self._store.unpost(request_id)
        else:
            await self._adopt(theirs, had_it=bool(ours))
        self._state = RunState(self._child, [*theirs, *self._unwritten])
        if tip or not first:
            await self._push_trail(claim=True)
        await self._read_order()

    async def _adopt(self, recorded: list[events.Event], *, had_it: bool) -> None:
        if had_it:
            await discard_sandbox(self._child)  # Its files are of a step that has been done elsewhere since.
        replace_run(self._store, self._child, recorded)
        ledger = self._depot.origin.ledger(self._child)
        ledger.clear()
        ledger.folder.mkdir(parents=True)
        for kind, page in self._trail.ledger.items():
            (ledger.folder / kind).write_bytes(page)

    async def _work(self) -> None:
        order = self._order
        ground = await self._depot.ground(order.ground, self._own)
        settings = child_settings(settings_for(self._own, order.wishes), order.request, [])
        surroundings = Surroundings(self, self._say, before_request=self._before_request, bench=WorkersBench)
        what = Order(self._child, self._job["workflow"], order.request, order.commit)
        work = asyncio.create_task(run_child(what, ground, settings, surroundings, self._watch))
        keeping_up = asyncio.create_task(self._keep_up())
        try:
            await asyncio.wait([work, keeping_up], return_when=asyncio.FIRST_COMPLETED)
            (work if work.done() else keeping_up).result()
        finally:
            keeping_up.cancel()
            work.cancel()
            await asyncio.gather(work, keeping_up, return_exceptions=True)

    def _watch(self, state: RunState, event: events.Event) -> None:
        self._state = state
        self._unwritten.append(event)
        self._has_new_step |= isinstance(event, events.StepClosed)

    async def _keep_up(self) -> None:
        """The child goes on through an outage of the remote, whose next push then carries all."""
        while True:
            await asyncio.sleep(PUSH_SECONDS)
            with suppress(GitError):
                await self._push()
                waiting = self._state.question or not self._is_covered()
                await self._depot.refresh(unless_within=WAITING_FETCH_SECONDS if waiting else FETCH_SECONDS)
                await self._read_order()

    async def _read_order(self) -> None:
        commit = self._depot.copies.get(order_ref(self._child))
        if commit and commit != self._order_commit:
            self._order, self._order_commit = await read_order(self._depot.origin, commit), commit
            for letter in self._order.letters[self._posted :]:
                self._store.post(self._child, letter.request)
                self._posted += 1

    async def _before_request(self) -> None:
        if self._has_new_step:
            self._has_new_step = False
            with suppress(GitError, Superseded):  # `_keep_up` meets the same, and deals with it.
                await self._push()
        with suppress(TimeoutError):
            async with asyncio.timeout(LONGEST_WAIT_FOR_ALLOWANCE):
                while not self._is_covered() and self._order.allowance.more and not self._draining.is_set():
                    await asyncio.sleep(WAITING_FETCH_SECONDS)
        if not self._is_covered():
            self._outcome = "out of allowance"
            raise Parked("stopped", "It has spent its share of the workflow's budget.")

    def _is_covered(self) -> bool:
        return self._order.allowance.covers(self._state.turns, self._state.known_cost)

    async def review(self, _state: RunState) -> None:
        """The user approves the workflow, and not each child's plan."""

    async def answer(self, question: events.Asked) -> None:
        """The answer comes by letter, which cancels this. A worker that is ending does not wait for it."""
        with self._slots.lent():
            await self._draining.wait()
        self._outcome = "handed back"

    async def _push_trail(self, *, claim: bool = False) -> None:
        """Raises Superseded if the remote's trail is no longer this attempt's."""
        if (news := list(self._unwritten)) or claim:
            taken = max(self._trail.taken, self._posted - len(self._store.inbox(self._child)))
            self._written.append(await self._trail.write(news, taken, self._author))
            del self._unwritten[: len(news)]
        while tip := self._written[1:] and self._written[-1]:
            try:
                await self._depot.remote.advance({trail_ref(self._child): tip}, expected=self._written[0])
                self._written = [tip]
            except GitError:
                await self._depot.refresh()
                found = self._depot.copies.get(trail_ref(self._child))
                if found not in self._written:
                    raise Superseded(f"Another attempt has taken over {self._child}.") from None
                if found == self._written[0]:
                    raise
                del self._written[: self._written.index(found)]  # A push that seemed to fail did arrive.
