"""The workers, as a coordinator knows them."""

import asyncio
import resource
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from temporalio.service import RPCError

from agent import events
from agent.config import Settings
from agent.errors import GitError, InputError, RunBusy
from agent.runner.groundwork import Groundwork
from agent.runner.ownership import Watcher
from agent.runner.run import Run
from agent.runner.state import RunState
from agent.workflow.budget import Budget
from agent.workflow.child import Order
from agent.workflow.questions import Asker
from agent.workflow.repos import origin_for
from agent.workflow.state import Call, WorkflowState
from agent.workflow.temporal.allowance import Purse
from agent.workflow.temporal.courier import Courier
from agent.workflow.temporal.dispatch import Dispatch, temporal_id
from agent.workflow.temporal.mirror import Mirror
from agent.workflow.temporal.parcels import RemoteOrder
from agent.workflow.temporal.policy import wishes_of
from agent.workflow.temporal.remote import Remote, list_refs
from agent.workflow.temporal.service import PATIENCE, VERSION, Service

ROLL_CALL_SECONDS = 30
OPEN_FILES = 10_240


@asynccontextmanager
async def fleet_for(run: Run, state: WorkflowState) -> AsyncIterator[Fleet]:
    """Raises InputError, before anything is spent, if the server or the remote cannot be used."""
    assert state.settings.temporal and state.settings.remote
    try:
        await list_refs(state.settings.remote, state.id)
    except GitError as error:
        raise InputError(str(error)) from None
    fleet = Fleet(run, state, await Service.connect(state.settings.temporal))
    workers = await fleet.roll_call()
    if workers and not any(f"(Longleash {VERSION})" in worker for worker in workers):
        raise InputError(f"This is Longleash {VERSION}, and the worker {workers[0]} is not. Install the same version.")
    if state.settings.use_mcp:
        run.notice("MCP servers run on this machine, so only shared children have their tools.")
    _allow_more_open_files()
    await fleet.catch_up()
    watching = asyncio.create_task(fleet.watch())
    try:
        yield fleet
    finally:
        watching.cancel()
        await _cancel_children(fleet.service, state)


async def stop_children(state: WorkflowState) -> None:
    """For a workflow whose coordinator was killed, and whose children therefore go on."""
    assert state.settings.temporal
    await _cancel_children(await Service.connect(state.settings.temporal), state)


async def _cancel_children(service: Service, state: WorkflowState) -> None:
    """Also those that a killed coordinator left at work, and that the script has not asked for again."""
    handles = [service.client.get_workflow_handle(temporal_id(call)) for call in _unfinished(state)]
    await asyncio.gather(*(handle.cancel(rpc_timeout=PATIENCE) for handle in handles), return_exceptions=True)


def _allow_more_open_files() -> None:
    """Each child that is out holds a lock file open, and the usual limit is about a thousand."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < OPEN_FILES:
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard if 0 <= hard < OPEN_FILES else OPEN_FILES, hard))


def _unfinished(state: WorkflowState) -> list[Call]:
    return [call for call in state.calls.values() if not call.ended and not call.made.shared]


class Fleet:
    def __init__(self, run: Run, state: WorkflowState, service: Service) -> None:
        self._run, self._state, self.service = run, state, service
        self._couriers: dict[str, Courier] = {}
        self._purse: Purse | None = None

    def takes(self, call: Call) -> bool:
        """A child that began on this machine goes on here, where its sandbox is."""
        if call.made.shared:
            return False
        return bool(self._courier(call.made.repo).trail_of(call.id)) or not self._run.log.store.events(call.id)

    async def run_child(
        self, order: Order, ground: Groundwork, settings: Settings, asker: Asker, budget: Budget, watcher: Watcher
    ) -> RunState:
        def count_and_watch(child: RunState, event: events.Event) -> None:
            if isinstance(event, events.Replied):
                budget.count_turn()
            watcher(child, event)

        assert self._state.settings.concurrency
        self._purse = self._purse or Purse(budget, self._state.settings.concurrency)
        courier = self._courier(asker.call.made.repo)
        with self._purse.shared_with_one_more():
            parcel = RemoteOrder(
                request=order.request,
                commit=order.commit,
                ground=await courier.packed(ground),
                wishes=wishes_of(settings),
                letters=await courier.letters_to(order.id),
            )
            mirror = Mirror(self._run, courier, order.id, count_and_watch)
            async with mirror.owning():
                await Dispatch(self._run, self.service, courier, self._purse, mirror, asker).see_through(parcel)
        return mirror.state

    async def catch_up(self) -> None:
        """Takes in what children did while there was no coordinator, so that the budget starts from the truth."""
        calls = _unfinished(self._state)
        for repo in {call.made.repo for call in calls}:
            await self._courier(repo).restore([call.id for call in calls if call.made.repo == repo])
        for call in calls:
            if (courier := self._courier(call.made.repo)).trail_of(call.id):
                with suppress(RunBusy):
                    async with Mirror(self._run, courier, call.id, lambda *_: None).owning():
                        pass

    async def roll_call(self) -> list[str]:
        if not (workers := await self.service.workers()):
            self._run.notice(
                f"No worker serves {self.service}, so children wait for one. "
                f"Start it with: agent worker --temporal {self.service.address}"
            )
        return workers

    async def watch(self) -> None:
        while True:
            await asyncio.sleep(ROLL_CALL_SECONDS)
            with suppress(RPCError):
                await self.roll_call()

    def _courier(self, repo: str) -> Courier:
        if repo not in self._couriers:
            assert self._state.settings.remote
            remote = Remote(self._state.settings.remote, self._state.id, origin_for(self._state, repo))
            self._couriers[repo] = Courier(remote, self._state, self._run.log.mask)
        return self._couriers[repo]
