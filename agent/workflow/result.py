"""A workflow in one object: a run's result, with its log and its children."""

from collections import Counter
from typing import Literal

from agent.events import Status, ToolAnswered
from agent.records import Record
from agent.runner.result import RunResult, result_of
from agent.runner.state import RunState
from agent.store import is_owned, open_store
from agent.workflow.state import Call, WorkflowState


class ChildQuestion(Record):
    run_id: str
    label: str
    question: str


class WorkflowResult(RunResult):
    script: str | None = None
    """The path of the file that a resume reads again."""
    log: list[str] = []
    children: dict[str, int] = {}
    """How many of the latest pass's calls have each status."""
    replayed: int = 0
    branches: list[str] = []
    questions: list[ChildQuestion] = []


def children_of(workflow_id: str) -> dict[str, RunResult]:
    """Every child that has begun, in any pass."""
    store, results = open_store(), {}
    for row in store.runs(workflow_id):
        if row.result:
            results[row.id] = RunResult.model_validate_json(row.result)
        else:
            owned = is_owned(store, row.id)
            recorded = store.events_after(row.id, 0, without=[ToolAnswered])
            results[row.id] = result_of(RunState(row.id, (event for _, event in recorded)), owned=owned)
    return results


def call_status(call: Call, child: RunResult | None, *, at_work: bool) -> Status | Literal["queued"]:
    if call.ended:
        return call.ended.status
    if child and child.question:
        return "waiting"
    cancelled = call.began and child and child.status == "stopped"
    return "stopped" if cancelled or not at_work else "running" if call.began else "queued"


def workflow_result(state: WorkflowState, *, owned: bool = True) -> WorkflowResult:
    result, children = result_of(state, owned=owned), children_of(state.id)
    calls, at_work = state.current.values(), result.status == "running"
    questions = [
        ChildQuestion(run_id=call.id, label=call.name, question=question)
        for call in calls
        if not call.ended and call.id in children and (question := children[call.id].question)
    ]
    delivered = [*branches.values() for branches in state.branches.values()]
    tips = [kept.branch for kept in delivered if state.checked and [kept.commit] == state.checked.tips]
    changes = {
        "title": str((state.metadata or {}).get("name") or result.title),
        "usage": sum((child.usage for child in children.values()), state.usage),
        "turns": state.turns + sum(child.turns for child in children.values()),
        "verified": result.status == "done" and state.checked is not None and state.checked.verified,
        "original_tests": _original_tests([children[call.id] for call in calls if call.id in children]),
        "branch": tips[0] if tips else result.branch if state.has_commits else None,
        "has_changes": state.result_commit is not None,
        "question": result.question or (questions[0].question if questions else None),
    }
    return WorkflowResult(
        **(dict(result) | changes),
        script=state.script.path if state.script else None,
        log=state.log,
        children=Counter(call_status(call, children.get(call.id), at_work=at_work) for call in calls),
        replayed=sum(call.replayed for call in calls),
        branches=[kept.branch for kept in delivered],
        questions=questions,
    )


def _original_tests(children: list[RunResult]) -> str:
    outcomes = {child.original_tests for child in children}
    return next((outcome for outcome in ("failed", "passed") if outcome in outcomes), "not_run")
