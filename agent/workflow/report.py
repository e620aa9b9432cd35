"""A workflow's calls as rows for any view, and its report."""

from dataclasses import dataclass

from agent.events import ConversationEvent, NetworkUsed
from agent.records import Usage
from agent.runner import figures
from agent.runner.evidence import could_not_run, final_results
from agent.runner.markdown import cell, code, fenced, some, verdict
from agent.runner.report import on_old_source, outcome
from agent.runner.state import RunState
from agent.store import open_store
from agent.templates import render
from agent.workflow.result import WorkflowResult, call_status, children_of
from agent.workflow.state import WorkflowState

MOST_ROWS = 200


@dataclass(frozen=True)
class CallRow:
    id: str
    name: str
    phase: str | None
    status: str
    replayed: bool
    verified: bool
    tampered: bool
    branches: list[str]
    error: str
    question: str | None
    usage: Usage
    began: float | None
    ended: float | None


def call_rows(state: WorkflowState, *, at_work: bool) -> list[CallRow]:
    """The calls of the latest pass, in the order in which the script made them."""
    children, rows = children_of(state.id), []
    for call in state.current.values():
        child, ended, delivered = children.get(call.id), call.ended, state.branches.get(call.made.repo, {})
        names = [name for name, commit in ended.traces.branches.items() if commit] if ended else []
        rows.append(
            CallRow(
                id=call.id,
                name=call.name,
                phase=call.phase,
                status=call_status(call, child, at_work=at_work),
                replayed=call.replayed,
                verified=bool(ended and ended.verified),
                tampered=bool(child and child.original_tests == "failed"),
                branches=[delivered[name].branch if name in delivered else name for name in names],
                error=ended.error if ended else "",
                question=child.question if child and not ended else None,
                usage=child.usage if child else Usage(),
                began=call.began.at if call.began else None,
                ended=ended.at if ended else None,
            )
        )
    return rows


def workflow_report(state: WorkflowState, result: WorkflowResult) -> str:
    rows = call_rows(state, at_work=result.status == "running")
    traffic = [event for event in open_store().family_events(state.id, NetworkUsed) if isinstance(event, NetworkUsed)]
    contacted = {*event.contacted for event in traffic}
    children = [_without_turns(row.id) for row in rows]
    text = render(
        "workflow/report.md",
        state=state,
        result=result,
        verdict=verdict(result),
        description=(state.metadata or {}).get("description"),
        rows=rows,
        checks=[(child, checked) for child in children for checked in final_results(child)],
        could_not_run=sorted({*could_not_run(child) for child in children}),
        on_old_source=on_old_source,
        outcome=outcome,
        failures=[row for row in rows if row.error],
        tampered=[row.id for row in rows if row.tampered],
        # A pass that is still under way may yet bring a branch back.
        outdated=sorted(branch for _, branch in state.outdated) if state.conclusion else [],
        contacted=contacted,
        refused={*event.refused for event in traffic} - contacted,
        most=MOST_ROWS,
        spent=figures.spending(result.usage),
        worked=figures.duration(state.elapsed),
        cost=figures.cost,
        cell=cell,
        code=code,
        fenced=fenced,
        some=some,
    )
    return text + "\n"


def _without_turns(run_id: str) -> RunState:
    recorded = open_store().events_after(run_id, 0, without=ConversationEvent.__subclasses__())
    return RunState(run_id, (event for _, event in recorded))
