"""The operations that set a run or a workflow to work."""

import os
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from agent import events
from agent.api.detached import detach as hand_to_background
from agent.api.hookups import Herald, check_hookups, extra_tools, published_if_asked, ticket_from
from agent.api.options import named_as_settings, vetted
from agent.api.steering import checked_plan, post, send
from agent.api.viewing import WORKFLOW, state_class, state_of, status
from agent.config import load_settings, with_options
from agent.errors import InputError
from agent.plan import Plan
from agent.runner.ownership import Watcher, configure, create, new_run_id, owning
from agent.runner.requests import accept, accept_posted
from agent.runner.result import RunResult, result_of
from agent.runner.revision import edited_by_user
from agent.runner.state import RunState
from agent.runner.ticket import clean_ticket
from agent.store import RunLog, RunRow, is_owned, open_store
from agent.workflow.result import WorkflowResult
from agent.workflow.state import WorkflowState
lazy from agent.runner.loop import TICKET
lazy from agent.runner.run import Person, Surroundings
lazy from agent.runner.workbench import discard_disks, disks_of
lazy from agent.workflow import loop
lazy from agent.workflow.script import read_script
lazy from agent.workspace import UserRepo

Ticket = str | os.PathLike[str]
"""Its text, a `Path` to it, or the URL of a GitHub issue."""


@dataclass(frozen=True)
class Attendant:
    """Whoever is there while a run works. With no person, it parks when it needs one."""

    person: Person | None = None
    watcher: Watcher | None = None
    progress: Callable[[str], None] = lambda _: None


NOBODY = Attendant()


async def run(ticket: Ticket, *, plan: Plan | dict[str, Any] | None = None, **options: Any) -> RunResult:
    """Works on a ticket. `options` are those of `launch`, `schema`, and any setting, such as `yes=True`.

    Raises InputError for bad input or set-up. Every other ending is a result.
    """
    first = []
    if plan is not None:
        adopted = edited_by_user(RunState("", []), checked_plan(plan), at_work=False)
        first.append(events.PlanRevised(plan=adopted, author="user"))
    return await launch("run", ticket, first, **options)


async def launch(
    kind: str,
    ticket: Ticket,
    first: Sequence[events.Event],
    *,
    repo: str | os.PathLike[str] = ".",
    plan_only: bool = False,
    detach: bool = False,
    attendant: Attendant = NOBODY,
    **options: Any,
) -> RunResult:
    text, remarks = await ticket_from(ticket)
    place = await UserRepo.open(Path(repo))
    settings, notices = load_settings(place.root, named_as_settings(options))
    settings = vetted(settings, workflow=kind == WORKFLOW)
    await check_hookups(settings, place)
    store, run_id = open_store(), new_run_id()
    started = events.RunStarted(
        ticket=text,
        repo=str(place.root),
        subfolder=place.subfolder,
        is_git=place.is_git,
        origin=f"runs/{run_id}/origin.git",
    )
    with owning(store, run_id, state_class(kind), attendant.watcher) as (log, _):
        create(log, kind, started, settings, *(events.Noticed(text=notice) for notice in remarks + notices), *first)
    try:
        return await _go_on(store.find(run_id), None, {}, attendant, plan_only=plan_only, detach=detach)
    except InputError:
        if not status(run_id).turns:
            await _forget(run_id)
        raise


async def resume(
    run_id: str,
    *,
    answer: str | None = None,
    plan_only: bool = False,
    detach: bool = False,
    attendant: Attendant = NOBODY,
    **options: Any,
) -> RunResult:
    """Goes on under the run's own options, unless given anew.

    A run that has ended gives its result again. A workflow runs its script again, and replays what it has.
    """
    store = open_store()
    row = store.find(run_id)
    if answer is not None and (asker := _asker(row)):
        await send(asker, events.Answered(text=clean_ticket(answer, "The answer")))
        answer = None
        if is_owned(store, row.parent or row.id):
            return status(row.id)
    # A child works only within its workflow.
    row = store.find(row.parent) if row.parent else row
    return await _go_on(row, answer, options, attendant, plan_only=plan_only, detach=detach)


async def tell(run_id: str, text: str, *, detach: bool = False, attendant: Attendant = NOBODY) -> RunResult:
    """A run at work hears it at its next turn, a parked one when it is resumed, and one that has ended goes on.

    A workflow passes it on to the children that are still at work.
    """
    state, message = state_of(run_id), events.Told(text=clean_ticket(text, "The message"))
    if isinstance(state, WorkflowState) and state.approved:
        if not (unfinished := [call.id for call in state.current.values() if not call.ended]):
            raise InputError(f"No child of {state.id} is at work. To ask for more, edit its script and resume it.")
        for child in unfinished:
            post(child, message, state.settings)
    elif state.started.parent and state.conclusion:
        raise InputError(f"{state.id} has ended. To ask for more, edit its workflow's script and resume that.")
    else:
        await send(state.id, message)
        if state_of(state.id).reopened:
            return await resume(state.id, detach=detach, attendant=attendant)
    return status(state.id)


def _asker(row: RunRow) -> str | None:
    """The run whose question an answer to this one is for: itself, or a workflow's first child with a question."""
    if state_of(row.id).question:
        return row.id
    result = status(row.id)
    return result.questions[0].run_id if isinstance(result, WorkflowResult) and result.questions else None


async def _go_on(
    row: RunRow, answer: str | None, options: dict[str, Any], attendant: Attendant, *, plan_only: bool, detach: bool
) -> RunResult:
    herald = Herald(row.id, attendant.watcher, attendant.progress, attended=attendant.person is not None)
    async with herald.announcing():
        heard = replace(attendant, watcher=herald.watch)
        result = await _take_up(row, answer, options, heard, plan_only=plan_only, detach=detach)
        return result if detach else await published_if_asked(result, options.get("pr"), attendant.progress)


async def _take_up(
    row: RunRow, answer: str | None, options: dict[str, Any], attendant: Attendant, *, plan_only: bool, detach: bool
) -> RunResult:
    store = open_store()
    with owning(store, row.id, state_class(row.kind), attendant.watcher) as (log, state):
        settings = with_options(state.settings, named_as_settings(options))
        accept_posted(log, state, at_work=False)
        if isinstance(state, WorkflowState):
            _read_script_again(log, state)
        if answer is not None:
            if state.conclusion or isinstance(state, WorkflowState):
                raise InputError(f"Run {row.id} has no open question. Send a message with `agent tell`.")
            accept(log, state, events.Answered(text=clean_ticket(answer, "The answer")), at_work=False)
        if row.kind != WORKFLOW and state.conclusion:
            if any(log.mask(check) not in state.settings.checks for check in settings.checks):
                raise InputError(f"Run {row.id} has ended, so a new check would not run. Ask for it with `agent tell`.")
            if state.setup and state.setup.refused and set(settings.allow_hosts) - set(state.settings.allow_hosts):
                raise InputError(f"Run {row.id} has ended, so setup would not run again. That needs a new run.")
            if state.halted and state.halted.status in ("done", "failed"):
                return result_of(state).model_copy(update={"strict": settings.strict})
        if (settings := vetted(settings, workflow=row.kind == WORKFLOW)) != state.settings:
            configure(log, settings)
        result = None if detach else await _work(log, state, attendant, plan_only=plan_only)
    if result is None:
        return await hand_to_background(store, row.id, plan_only=plan_only)
    if store.find(row.id).kind != row.kind:  # Its planner has made it a workflow.
        return await _take_up(store.find(row.id), None, {}, attendant, plan_only=plan_only, detach=False)
    return result


async def _work(log: RunLog, state: RunState, attendant: Attendant, *, plan_only: bool) -> RunResult:
    course = TICKET
    if isinstance(state, WorkflowState):
        course = loop.WORKFLOW
    async with extra_tools(log, state) as tools:
        person, progress = attendant.person, attendant.progress
        return await course.drive(
            log, state, Surroundings(person, progress, plan_only, tools, child_watcher=attendant.watcher)
        )


def _read_script_again(log: RunLog, state: WorkflowState) -> None:
    if state.script is None:
        return
    if not (path := Path(state.script.path)).exists():
        log.record(events.Noticed(text=f"{path} is gone, so the script runs as it was last read."))
    elif log.mask((script := read_script(path)).source) != state.script.source:
        log.record(script)


async def _forget(run_id: str) -> None:
    """A run that bad input or set-up kept from its first turn leaves no disk, and no line in `agent list`."""
    store = open_store()
    for each in [run_id, *(child.id for child in store.runs(run_id))]:
        await discard_disks(disks_of(state_of(each)))
        store.remove_run(each)
        shutil.rmtree(store.folder(each), ignore_errors=True)
