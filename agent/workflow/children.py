"""Runs the calls that the journal has no result for, within the workflow's limits, and records how each ends."""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from agent import events
from agent.errors import AgentError, RunBusy, TicketTooLong
from agent.runner.evidence import is_verified
from agent.runner.run import Run, Surroundings
from agent.runner.state import RunState
from agent.sandbox import discard_sandbox
from agent.workflow.branches import Branches
from agent.workflow.budget import Budget, Seat, Seats
from agent.workflow.child import Order, child_settings, run_child
from agent.workflow.events import CallBegan, CallEnded, Request, Traces
from agent.workflow.questions import Asker, Questions
from agent.workflow.repos import Repos, origin_for
from agent.workflow.result import children_of
from agent.workflow.shared import SharedTree, SharedWorkbench
from agent.workflow.state import Call, WorkflowState
lazy from agent.workflow.temporal.fleet import Fleet


class Children:
    def __init__(self, run: Run, state: WorkflowState, on_question: Callable[[], None]) -> None:
        assert state.settings.concurrency
        self._run, self._state = run, state
        self.repos, self.branches, self.tree = Repos(run, state), Branches(state), SharedTree(run)
        self.budget = Budget(state, list(children_of(state.id).values()))
        self.questions = Questions(run, on_question)
        self._seats = Seats(state.settings.concurrency)
        self._left_by_failures: dict[str, set[str]] = defaultdict(set)
        self.fleet: Fleet | None = None
        """The workers, if separate children run on other machines."""

    async def work(self, call: Call, request: Request) -> None:
        """Raises Parked if the call must wait until the workflow is resumed."""
        if (earlier := RunState(call.id, self._run.log.store.events(call.id))).taken:
            await self.bring_back(call, self._traces(call, earlier))
        async with self._seats.seat(shared=request.shared) as seat:
            self.budget.check()
            self._run.log.record(CallBegan(call=call.id))
            try:
                child = await self._run_child(call, request, seat)
            except TicketTooLong as error:
                self._run.log.record(CallEnded(call=call.id, status="failed", error=str(error)))
                return
            assert child.halted
            if child.halted.outage:
                self.budget.exhaust(child.halted.reason)
            if not child.conclusion:
                self.budget.raise_if_exhausted()
            await self._record_end(call, request, child)

    async def bring_back(self, call: Call, traces: Traces) -> None:
        await self.branches.add(call, traces, bring_back=True)
        if traces.files:
            await self.tree.bring_back(traces.tree or traces.commit, traces.files)
            await self._commit_tree(call)

    async def _run_child(self, call: Call, request: Request, seat: Seat) -> RunState:
        async def before_request() -> None:
            await seat.take()
            self.budget.take_turn()

        site = await self.repos.site(call.made.repo)
        commit = await self.tree.settle() if request.shared else call.made.base or site.ground.baseline.commit
        asker = Asker(self.questions, call, seat)
        surroundings = Surroundings(
            person=asker,
            progress=self._run.surroundings.progress,
            tools=self._run.surroundings.tools,
            before_request=before_request,
            bench=partial(SharedWorkbench, self.tree) if request.shared else None,
        )
        settings = child_settings(site.settings, request, self._state.granted)
        order = Order(call.id, self._state.id, request, commit)
        while True:
            with suppress(RunBusy):  # Whoever answers a parked child owns it for a moment.
                if self.fleet and self.fleet.takes(call):
                    return await self.fleet.run_child(order, site.ground, settings, asker, self.budget, self._watch)
                return await run_child(order, site.ground, settings, surroundings, self._watch)
            await asyncio.sleep(0.1)

    def _watch(self, child: RunState, event: events.Event) -> None:
        self.budget.count(event)
        if isinstance(event, events.HostsDecided) and event.granted:
            self._run.log.record(events.HostsDecided(granted=event.granted))
        if watcher := self._run.surroundings.child_watcher:
            watcher(child, event)

    def _traces(self, call: Call, child: RunState) -> Traces:
        if not child.had_sandbox and not call.made.shared:
            return Traces()
        branches = dict(origin_for(self._state, call.made.repo).ledger(child.id).pushes)
        if child.delivered and child.delivered.branch:
            branches[child.delivered.branch] = child.delivered.commit
        closed = child.closed.values() if call.made.shared else ()
        files = sorted({change.path for step in closed for change in step.checkpoint.changes})
        return Traces(branches=branches, commit=child.head, files=files)

    async def _record_end(self, call: Call, request: Request, child: RunState) -> None:
        assert child.halted
        traces, conclusion = self._traces(call, child), child.conclusion
        if request.shared:
            traces = await self._with_shared_files(call, child, traces)
        if traces.files:
            await self._commit_tree(call)
        if not conclusion and child.had_sandbox:
            with suppress(AgentError):
                await discard_sandbox(child.id)  # A failed call runs afresh, so nothing will resume it.
        built_on, browsed = await self.branches.built_on(call, child) if child.had_sandbox else ([], False)
        ended = partial(CallEnded, call=call.id, traces=traces, built_on=built_on, browsed=browsed)
        if conclusion and conclusion.status == "done":
            branch = self._state.branch_name if traces.files else child.delivered and child.delivered.branch
            plain = {"summary": conclusion.summary, "branch": branch}
            value = plain if request.output_schema is None else conclusion.output
            self._run.log.record(ended(status="done", value=value, verified=is_verified(child)))
        else:
            error = conclusion.summary if conclusion else child.halted.reason
            self._run.log.record(ended(status="failed", error=error))
            self._left_by_failures[call.made.key].update(traces.files)
        await self.branches.add(call, traces, bring_back=False)

    async def _with_shared_files(self, call: Call, child: RunState, traces: Traces) -> Traces:
        """A replay skips the failed attempts before a success, so their files count as the success's own."""
        changed = await self.tree.changed_since(child.baseline.commit, call.id)
        files = {*traces.files, *changed, *self._left_by_failures[call.made.key]}
        return traces.model_copy(update={"files": sorted(files), "tree": await self.tree.settle()}) if files else traces

    async def _commit_tree(self, call: Call) -> None:
        await self.tree.commit(call.name)
        self.branches.note(call, self._state.branch_name, self._state.head)
