"""A process that runs whichever children Temporal hands it."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta

from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory
from temporalio.worker import FixedSizeSlotSupplier, WorkerTuner
from temporalio.worker import Worker as TemporalWorker

from agent.config import SECONDS, Settings
from agent.errors import AgentError, InputError, TicketTooLong
from agent.runner.ownership import masker_for
from agent.workflow.budget import LONGEST
from agent.workflow.temporal.attempt import Attempt
from agent.workflow.temporal.depot import Depots
from agent.workflow.temporal.remote import ignore_outcome
from agent.workflow.temporal.service import ATTEMPT, VERSION, Child, Job, Outcome, Service, identity
from agent.workflow.temporal.slots import Slots

HEARTBEAT_SECONDS = 1.0
WORKFLOW_SLOTS = 8


class Worker:
    def __init__(self, service: Service, settings: Settings, say: Callable[[str], None]) -> None:
        assert settings.concurrency
        self._service, self._settings, self._mask = service, settings, masker_for(settings)
        self._say: Callable[[str], None] = lambda text: say(self._mask(text))
        self._slots, self._depots = Slots(settings.concurrency), Depots()
        self._draining, self._leaving = asyncio.Event(), asyncio.Event()

    def wind_down(self) -> None:
        """The first time, it takes no more children and finishes those that it has. The second, it hands them back."""
        if self._draining.is_set():
            self._say("Handing the children back.")
            self._leaving.set()
        else:
            self._say("Draining: the children at work will finish. Signal again to hand them back now.")
            self._draining.set()

    async def serve(self) -> None:
        others = FixedSizeSlotSupplier(WORKFLOW_SLOTS)
        worker = TemporalWorker(
            self._service.client,
            task_queue=self._service.queue,
            workflows=[Child],
            activities=[self._attempt],
            tuner=WorkerTuner.create_composite(
                workflow_supplier=others,
                activity_supplier=self._slots,
                local_activity_supplier=others,
                nexus_supplier=others,
            ),
            # A history is a few events long. Cached, it would tie its child's next move to this worker's life.
            max_cached_workflows=0,
            # A cancellation arrives as the answer to a heartbeat.
            max_heartbeat_throttle_interval=timedelta(seconds=HEARTBEAT_SECONDS),
            graceful_shutdown_timeout=timedelta(seconds=LONGEST),
        )
        async with worker:
            self._say(f"Worker {identity()} serves {self._service}, {self._settings.concurrency} children at once.")
            while not self._draining.is_set():
                await self._depots.sweep()
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._draining.wait(), SECONDS["h"])

    @activity.defn(name=ATTEMPT)
    async def _attempt(self, job: Job) -> Outcome:
        work, leaving = asyncio.create_task(self._run(job)), asyncio.create_task(self._leaving.wait())
        try:
            while not work.done() and not leaving.done():
                activity.heartbeat()
                await asyncio.wait([work, leaving], timeout=HEARTBEAT_SECONDS / 2, return_when=asyncio.FIRST_COMPLETED)
            return work.result() if work.done() else "handed back"
        except asyncio.CancelledError:
            if (why := activity.cancellation_details()) and not why.cancel_requested:
                return "handed back"  # Temporal has given up on this attempt.
            raise
        finally:
            leaving.cancel()
            work.cancel()
            work.add_done_callback(ignore_outcome)
            while not work.done():
                activity.heartbeat()
                await asyncio.wait([work], timeout=HEARTBEAT_SECONDS / 2)

    async def _run(self, job: Job) -> Outcome:
        child, number = job["child"], activity.info().attempt
        try:
            if job["version"] != VERSION:
                raise InputError(f"The coordinator is Longleash {job['version']}. Install the same version on both.")
            self._say(f"{child}: attempt {number} begins")
            async with self._depots.for_child(job) as depot:
                attempt = Attempt(job, depot, self._settings, self._slots, self._draining, self._say)
                outcome = await attempt.run(first=number == 1)
        except (AgentError, OSError) as error:
            self._say(f"{child}: {error}")
            # The lines after the first may quote a command's output, which has no place in Temporal's history.
            message = self._mask(f"On the worker {identity()}: {error}").partition("\n")[0]
            kind = next(k for k in (TicketTooLong, InputError, Exception) if isinstance(error, k))
            raise ApplicationError(
                message,
                type=kind.__name__,
                non_retryable=kind is not Exception,
                category=ApplicationErrorCategory.BENIGN,  # It has been said above, and needs no traceback.
            ) from None
        self._say(f"{child}: {outcome}")
        return outcome
