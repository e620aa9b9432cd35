"""The operations that look at a run, and `apply`, which copies its changes out."""

import asyncio
from collections.abc import AsyncIterator

from agent import events
from agent.errors import InputError
from agent.records import FileChange
from agent.runner.result import RunResult, result_of
from agent.runner.state import RunState
from agent.store import RunRow, is_owned, open_store
from agent.workflow.result import WorkflowResult, workflow_result
from agent.workflow.state import WorkflowState
lazy from agent.runner.places import origin_of, repo_of
lazy from agent.runner.report import report as markdown
lazy from agent.workflow.report import workflow_report

POLL_SECONDS = 0.2
WORKFLOW = "workflow"


def state_class(kind: str) -> type[RunState]:
    return WorkflowState if kind == WORKFLOW else RunState


def state_of(run_id: str) -> RunState:
    """The run as it stands, without the tool results that make up most of its bulk."""
    store = open_store()
    row = store.find(run_id)
    recorded = store.events_after(row.id, 0, without=[events.ToolAnswered])
    return state_class(row.kind)(row.id, (event for _, event in recorded))


def status(run_id: str) -> RunResult:
    return _result(open_store().find(run_id))


def list_runs() -> list[RunResult]:
    """Newest first."""
    return [_result(row) for row in open_store().runs()]


def _result(row: RunRow) -> RunResult:
    if row.result:
        return (WorkflowResult if row.kind == WORKFLOW else RunResult).model_validate_json(row.result)
    # Ownership first: a run that halts in between then shows as halted, and not as killed.
    owned = is_owned(open_store(), row.id)
    state = state_of(row.id)
    return workflow_result(state, owned=owned) if isinstance(state, WorkflowState) else result_of(state, owned=owned)


async def follow(run_id: str, *, live: bool) -> AsyncIterator[tuple[RunState, events.Event]]:
    """Each event with the state that it led to, and if `live`, the new ones for as long as the run has an owner."""
    store = open_store()
    row = store.find(run_id)
    state, position = state_class(row.kind)(row.id, []), 0
    while True:
        more_to_come = live and is_owned(store, state.id)
        for reached, event in store.events_after(state.id, position):
            position = reached
            state.apply(event)
            yield state, event
        if not more_to_come:
            return
        await asyncio.sleep(POLL_SECONDS)


def report(run_id: str) -> str:
    state, result = state_of(run_id), status(run_id)
    if isinstance(state, WorkflowState) and isinstance(result, WorkflowResult):
        return workflow_report(state, result)
    return markdown(state, result)


async def diff(run_id: str) -> bytes:
    """The agent's own changes, without the user's uncommitted work that it started from."""
    state = state_of(run_id)
    commit = _result_commit(state)
    return await origin_of(state).diff(state.baseline.commit, commit, binary=True) if commit else b""


async def apply(run_id: str) -> list[FileChange]:
    """Puts the agent's own changes into the user's files, all or none."""
    state = state_of(run_id)
    if not (commit := _result_commit(state)):
        raise InputError(f"Run {state.id} has changed no files, so there is nothing to apply.")
    return await origin_of(state).apply(repo_of(state), state.baseline.commit, commit)


def _result_commit(state: RunState) -> str | None:
    if isinstance(state, WorkflowState) and not state.result_commit and any(state.branches.values()):
        raise InputError(f"Workflow {state.id} left several branches. Name one of the children in `agent status`.")
    return state.result_commit
