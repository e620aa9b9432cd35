"""The operations that change a run's course, whether or not it is at work."""

import asyncio
import json
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from agent import events
from agent.api.viewing import WORKFLOW, state_class, state_of, status
from agent.config import Settings
from agent.errors import InputError, RunBusy
from agent.plan import START, Plan, parse_plan
from agent.runner.ownership import masker_for, owning, record_halt
from agent.runner.requests import TOO_LATE, accept_posted
from agent.runner.result import RunResult, result_of
from agent.runner.revision import edited_by_user
from agent.runner.state import RunState
from agent.store import is_owned, open_store, scrubbed
from agent.workflow.state import WorkflowState
lazy from agent.runner.delivery import deliver_branch
lazy from agent.runner.places import origin_of, repo_of
lazy from agent.sandbox.network import check_host
lazy from agent.workflow.temporal.fleet import stop_children

POLL_SECONDS = 0.05
PATIENCE_SECONDS = 60


async def send(run_id: str, request: events.Event) -> None:
    """Posts the request, and waits until the run's owner has taken it. With no owner, it takes it itself."""
    store, deadline = open_store(), time.monotonic() + PATIENCE_SECONDS
    row = store.find(run_id)
    post(run_id, request, state_of(run_id).settings)
    while store.inbox(run_id) and time.monotonic() < deadline:
        if is_owned(store, run_id):
            await asyncio.sleep(POLL_SECONDS)
            continue
        with suppress(RunBusy), owning(store, run_id, state_class(row.kind)) as (log, state):
            accept_posted(log, state, at_work=False)
            for changed in filter(None, (run_id, row.parent)):
                store.set_result(changed, None)


def post(run_id: str, request: events.Event, settings: Settings) -> None:
    open_store().post(run_id, scrubbed(request, masker_for(settings)))


async def stop(run_id: str) -> RunResult:
    """Parks the run, with its finished steps delivered. One that is not at work is left as it is."""
    store = open_store()
    run_id = store.find(run_id).id
    await send(run_id, events.StopRequested())
    deadline = time.monotonic() + PATIENCE_SECONDS
    while is_owned(store, run_id) and time.monotonic() < deadline:
        await asyncio.sleep(POLL_SECONDS)
    if isinstance(state := state_of(run_id), WorkflowState) and state.settings.temporal and not state.halted:
        await stop_children(state)  # Their coordinator was killed, and they work on without it.
    return status(run_id)


async def approve(run_id: str, *, hosts: Sequence[str] = (), include: Sequence[str] = ()) -> None:
    """Approves the plan and grants `hosts`. A parked run goes on when it is resumed."""
    state, granted = state_of(run_id), [check_host(host) for host in hosts]
    await send(state.id, events.Approved(revision=state.revision, hosts=granted, include=list(include)))


async def set_plan(run_id: str, plan: Plan | dict[str, Any], *, revision: int | None = None) -> Plan:
    """Replaces the unfinished steps. With `revision`, an edit of any other revision of the plan is refused."""
    state, edit = state_of(run_id), checked_plan(plan)
    if open_store().find(run_id).kind == WORKFLOW:
        raise InputError(f"{state.id} is a workflow, which has a script and no plan. Edit that, and resume it.")
    if revision is not None and revision != state.revision:
        raise InputError("The plan has changed since you opened it. Make your edit on the new one.")
    edited_by_user(state, edit, at_work=is_owned(open_store(), state.id))
    refused_before = len(_late_refusals(state.id))
    await send(state.id, events.EditRequested(plan=edit, revision=revision))
    if refusals := _late_refusals(state.id)[refused_before:]:
        raise InputError(refusals[-1])
    return state_of(state.id).plan


def _late_refusals(run_id: str) -> list[str]:
    """The run may have moved on between an edit's vetting here and its owner's taking it."""
    notices = open_store().family_events(run_id, events.Noticed)
    return [each.text for each in notices if isinstance(each, events.Noticed) and each.text.startswith(TOO_LATE)]


def checked_plan(plan: Plan | dict[str, Any]) -> Plan:
    plan = parse_plan(plan.to_json() if isinstance(plan, Plan) else json.dumps(plan, default=str))
    return plan.model_copy(update={"hosts": [check_host(host) for host in plan.hosts]})


async def rewind(run_id: str, step: str) -> RunResult:
    """Takes files, plan and memory back to the end of `step`, or to `start`. What is given up keeps a branch."""
    store = open_store()
    row = store.find(run_id)
    if row.kind == WORKFLOW or row.parent:
        raise InputError("A workflow is not rewound. Edit its script and resume it, which redoes just what changed.")
    with owning(store, row.id, RunState) as (log, state):
        step = state.milestone_named(step)
        if step not in state.milestones:
            choices = ", ".join(state.milestones) or "nothing yet"
            raise InputError(f"Step {step} is not done, so there is no going back to its end. Choose from: {choices}.")
        reason = "Rewound to the start." if step == START else f"Rewound to the end of step {step}."
        abandoned = state.draft.draft.commit if state.draft else state.head
        if abandoned != state.milestones[step].commit:
            branch = await origin_of(state).deliver(repo_of(state), abandoned, f"agent/{state.id}-abandoned")
            reason += f" What came after is on {branch or f'commit {abandoned} of {origin_of(state).path}'}."
        with store.transaction():
            log.record(events.Noticed(text=reason))
            log.record(events.Rewound(step=step))
            store.set_result(state.id, None)
        await deliver_branch(log, state)
        return record_halt(log, events.Halted(status="stopped", reason=reason), lambda: result_of(state))
