"""One call, from the coordinator's side: sends its order, has Temporal find it a worker, and follows it."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

from temporalio.client import WorkflowFailureError
from temporalio.exceptions import ApplicationError, CancelledError, WorkflowAlreadyStartedError
from temporalio.service import RPCError

from agent import events
from agent.errors import GitError, InputError, TicketTooLong
from agent.runner.run import Parked, Run
from agent.store import scrubbed
from agent.workflow.questions import Asker
from agent.workflow.state import Call
from agent.workflow.temporal.allowance import Purse
from agent.workflow.temporal.courier import Courier
from agent.workflow.temporal.mirror import Mirror
from agent.workflow.temporal.parcels import RELAYED, Allowance, Letter, RemoteOrder
from agent.workflow.temporal.remote import ignore_outcome
from agent.workflow.temporal.service import CHILD, PATIENCE, VERSION, Job, Service

POLL_SECONDS = 0.5
HEARTBEAT_TIMEOUT = 30.0
RETRY_SECONDS = 2
LONGEST_OUTAGE = 120
LONGEST_RECALL = 20


def temporal_id(call: Call) -> str:
    """Identical calls share a journal key, so the child's id is part of it."""
    return f"longleash-{call.id}-{call.made.key}"


class Dispatch:
    def __init__(
        self, run: Run, service: Service, courier: Courier, purse: Purse, mirror: Mirror, asker: Asker
    ) -> None:
        self._run, self._service, self._courier, self._purse = run, service, courier, purse
        self._mirror, self._asker, self._child = mirror, asker, asker.call.id
        self._handle = service.client.get_workflow_handle(temporal_id(asker.call))
        self._execution: asyncio.Task[str] | None = None
        self._asking: asyncio.Task[str] | None = None
        self._sent: RemoteOrder | None = None

    async def see_through(self, order: RemoteOrder) -> None:
        """Returns once the child has halted. If this is cancelled, so is the child."""
        state, outcome = self._mirror.state, None
        try:
            while outcome != "halted" and not (state.halted and state.halted.status in ("done", "failed")):
                order = await self._update(order)
                if not self._execution and not self._asking:
                    self._purse.budget.check()
                    if order.allowance.covers(state.turns, state.known_cost):
                        self._execution = asyncio.create_task(self._persistently(self._execute))
                outcome = await self._follow()
        except BaseException:
            await self._recall()
            raise
        finally:
            for task in filter(None, (self._execution, self._asking)):
                task.cancel()
                task.add_done_callback(ignore_outcome)
            self._purse.release(state)
        if not state.conclusion:
            self._purse.budget.check()

    async def _update(self, order: RemoteOrder) -> RemoteOrder:
        """Sends the order again if there is a new letter or a new allowance."""
        state, log = self._mirror.state, self._run.log
        if self._asking and self._asking.done():
            log.store.post(self._child, scrubbed(events.Answered(text=self._asking.result()), log.mask))
        posted = log.store.inbox(self._child)
        letters = order.letters + [Letter.of(request) for _, request in posted if isinstance(request, RELAYED)]
        answered = any(isinstance(letter.request, events.Answered) for letter in letters[self._mirror.trail.taken :])
        await self._mind_question(None if answered else state.question)
        allowance = Allowance() if self._asking else self._purse.renew(state)
        order = order.model_copy(update={"letters": letters, "allowance": allowance})
        if order != self._sent:
            await self._persistently(lambda: self._courier.send(self._child, order))
            self._sent = order
        for request_id, _ in posted:
            log.store.unpost(request_id)
        return order

    async def _mind_question(self, question: events.Asked | None) -> None:
        if question and not self._asking:
            self._purse.release(self._mirror.state)
            self._asking = asyncio.create_task(self._asker.answer(question))
        elif self._asking and not question:
            self._asking.cancel()
            self._asking = None
            await self._asker.seat.take()

    async def _follow(self) -> str | None:
        """Takes in what the child has done meanwhile. Returns the outcome, if Temporal has one."""
        if tasks := [task for task in (self._execution, self._asking) if task]:
            await asyncio.wait(tasks, timeout=POLL_SECONDS, return_when=asyncio.FIRST_COMPLETED)
        else:
            await asyncio.sleep(POLL_SECONDS)
        ended = self._execution if self._execution and self._execution.done() else None
        await self._persistently(lambda: self._courier.receive(unless_within=0 if ended else POLL_SECONDS))
        await self._mirror.follow()
        if not ended:
            return None
        self._execution = None
        return ended.result()

    async def _execute(self) -> str:
        remote, attached = self._courier.remote, False
        job = Job(
            version=VERSION,
            remote=remote.url,
            workflow=self._run.state.id,
            origin=remote.origin.path.name,
            object_format=remote.origin.private.facts.object_format,
            child=self._child,
            heartbeat_timeout=HEARTBEAT_TIMEOUT,
        )
        try:
            await self._service.client.start_workflow(CHILD, job, id=self._handle.id, task_queue=self._service.queue)
        except WorkflowAlreadyStartedError:
            attached = True
        try:
            return str(await self._handle.result())
        except WorkflowFailureError as failure:
            cause = failure.cause.__cause__ or failure.cause
            if attached and isinstance(cause, CancelledError):
                return "handed back"  # by the pass before this one
            raise self._explained(cause) from None

    def _explained(self, cause: BaseException) -> Exception:
        if isinstance(cause, ApplicationError) and cause.type == TicketTooLong.__name__:
            return TicketTooLong(cause.message)
        if isinstance(cause, ApplicationError) and cause.type == InputError.__name__:
            self._purse.budget.exhaust(cause.message)  # The other children would meet the same fault.
            return Parked("stopped", cause.message)
        return Parked("stopped", f"Temporal gave up on {self._child} ({self._handle.id}): {cause}")

    async def _recall(self) -> None:
        """Has the worker park the child, and takes in its last events. What is missed is taken in on a resume."""
        if not self._execution:
            return
        with suppress(RPCError, GitError, TimeoutError):
            async with asyncio.timeout(LONGEST_RECALL):
                await self._handle.cancel(rpc_timeout=PATIENCE)
                if self._mirror.trail.tip or await self._service.workers():
                    await asyncio.wait([self._execution])
                    await self._courier.receive()
                    await self._mirror.follow()

    async def _persistently[T](self, work: Callable[[], Awaitable[T]]) -> T:
        """Children go on through a short outage of the server or the remote, so the coordinator does too."""
        waited = 0.0
        while True:
            began = time.monotonic()
            try:
                return await work()
            except (GitError, RPCError) as error:
                lost = f"Lost the Temporal server at {self._service.address}: " * isinstance(error, RPCError)
                took = time.monotonic() - began
                # A long wait for Temporal's result was no part of the outage.
                waited = 0 if lost and took > LONGEST_OUTAGE else waited + took + RETRY_SECONDS
                # With nothing sent yet it is no outage: the remote will not take this run's refs.
                if not self._courier.has_pushed or waited > LONGEST_OUTAGE:
                    self._purse.budget.exhaust(f"{lost}{error}")
                    raise Parked("stopped", f"{lost}{error}") from None
                self._run.notice(f"{lost}{error} It is tried again for {LONGEST_OUTAGE} seconds.")
                await asyncio.sleep(RETRY_SECONDS)
