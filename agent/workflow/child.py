"""One `agent()` call as a run of its own. A worker on another machine runs a child with this code too."""

import asyncio
import os
from dataclasses import dataclass, replace

from agent import events
from agent.config import Settings, home
from agent.llm.catalog import model_names
from agent.records import Baseline
from agent.runner.groundwork import Groundwork
from agent.runner.loop import TICKET
from agent.runner.ownership import Watcher, configure, create, owning
from agent.runner.places import origin_of
from agent.runner.requests import accept_posted
from agent.runner.run import Surroundings
from agent.runner.state import RunState
from agent.runner.ticket import clean_ticket
from agent.store import RunLog, open_store
from agent.workflow.events import Request

WRAP_UP = "Your time is up. Finish now with what you have, and say what is left."
OF_THE_WORKFLOW = {"max_turns", "max_time", "max_agents", "concurrency", "strict"}


@dataclass(frozen=True)
class Order:
    """What a child is to do, and where it starts."""

    id: str
    workflow: str
    request: Request
    commit: str


def child_settings(settings: Settings, request: Request, granted: list[str]) -> Settings:
    """A child keeps a single run's limits on turns and time, inside the workflow's."""
    values = settings.model_dump(exclude_unset=True, exclude=OF_THE_WORKFLOW)
    values |= {"yes": True, "checks": request.checks, "output_schema": request.output_schema}
    values["allow_hosts"] = settings.allow_hosts + granted
    if request.mode == "ultra":
        values |= {"executor_model": model_names(settings).planner, "executor_effort": settings.planner_effort}
    return Settings.model_validate(values)


async def run_child(
    order: Order, ground: Groundwork, settings: Settings, surroundings: Surroundings, watcher: Watcher
) -> RunState:
    """Starts the child, or goes on with it, until it halts."""
    with owning(open_store(), order.id, RunState, watcher) as (log, state):
        if not state.taken:
            _create(log, order, ground, settings)
        elif settings != state.settings:
            configure(log, settings)
        accept_posted(log, state, at_work=False)
        if state.halted and state.halted.status in ("done", "failed"):
            return state
        timer = asyncio.create_task(_ask_to_wrap_up(log, state, order.request.soft_time_limit_minutes))
        try:
            deliver = _deliver_nothing if order.request.shared else _deliver_to_origin
            await replace(TICKET, deliver=deliver).drive(log, state, replace(surroundings, ground=ground))
        finally:
            timer.cancel()
    return state


def _create(log: RunLog, order: Order, ground: Groundwork, settings: Settings) -> None:
    started = events.RunStarted(
        ticket=clean_ticket(order.request.prompt),
        repo=str(ground.repo.root),
        subfolder=ground.repo.subfolder,
        is_git=ground.repo.is_git,
        origin=os.path.relpath(ground.origin.path, home()),
        parent=order.workflow,
        lite=order.request.mode == "lite",
    )
    baseline = Baseline(head=ground.baseline.head, commit=order.commit)
    create(
        log,
        "run",
        started,
        settings,
        events.BaselineTaken(baseline=baseline, include=settings.include),
        events.Approved(),
    )


async def _ask_to_wrap_up(log: RunLog, state: RunState, minutes: float | None) -> None:
    if minutes is not None and WRAP_UP not in state.messages:
        while (left := minutes * 60 - log.elapsed) > 0:
            await asyncio.sleep(left)
        log.store.post(state.id, events.Told(text=WRAP_UP))


async def _deliver_to_origin(log: RunLog, state: RunState) -> None:
    """A child's work is never lost for want of a push. If it pushed all of it, that branch is its result."""
    origin = origin_of(state)
    for name, commit in reversed(origin.ledger(state.id).pushed.items()) if state.had_sandbox else ():
        if not state.has_commits or not await origin.changes(commit, state.head):
            log.record(events.Delivered(commit=commit, branch=name))
            return
    if state.has_commits:
        await origin.set_branch(f"agent/{state.id}", state.head)
        log.record(events.Delivered(commit=state.head, branch=f"agent/{state.id}"))


async def _deliver_nothing(_log: RunLog, _state: RunState) -> None:
    """A shared child's work is in the workflow's tree already."""
