"""What became of each task, as a table and as predictions for SWE-bench."""

import csv
import json
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from agent.events import ToolAnswered
from agent.records import Record, Usage
from agent.runner.places import origin_of
from agent.runner.state import RunState
from agent.store import open_store
from agent.workflow.events import Request
from agent.workflow.result import children_of
from agent.workflow.state import Call, WorkflowState

PREDICTIONS, TABLE = "predictions.jsonl", "results.csv"


class Outcome(Record):
    id: str
    status: Literal["done", "failed", "error", "pending"]
    """`failed` is the agent's own verdict. An `error` kept it from giving one, and is tried again."""
    verified: bool = False
    run_id: str | None = None
    branch: str | None = None
    summary: str = ""
    usage: Usage = Usage()
    """Of all its tries."""

    @property
    def final(self) -> bool:
        return self.status in ("done", "failed")


def outcomes_of(state: WorkflowState, calls: Sequence[dict[str, Any]]) -> list[Outcome]:
    children, tries = children_of(state.id), defaultdict[tuple[str | None, str], list[Call]](list)
    for call in state.calls.values():
        tries[call.label, call.made.key].append(call)
    outcomes = []
    for request in map(Request.model_validate, calls):
        name, made = str(request.label), tries[request.label, request.key]
        usage = sum((children[call.id].usage for call in made if call.id in children), Usage())
        problem = next((line.removeprefix(f"{name}: ") for line in state.log if line.startswith(f"{name}: ")), "")
        if not made or not (child := children.get(made[-1].id)):
            outcomes.append(Outcome(id=name, status="error" if problem else "pending", summary=problem))
            continue
        ended, delivered = made[-1].ended, state.ever_delivered.get((made[-1].made.repo, child.branch or ""))
        outcome = Outcome(
            id=name,
            status="pending" if not ended else ended.status if child.status in ("done", "failed") else "error",
            verified=child.verified,
            run_id=child.run_id,
            branch=delivered.branch if delivered else None,
            summary=child.summary,
            usage=usage,
        )
        outcomes.append(outcome)
    return outcomes


async def write_outcomes(folder: Path, outcomes: Sequence[Outcome], model: str) -> None:
    """A task that has not ended has no prediction, which SWE-bench counts apart from an empty one."""
    predictions = [
        {"instance_id": outcome.id, "model_name_or_path": model, "model_patch": await _patch(outcome.run_id)}
        for outcome in outcomes
        if outcome.final and outcome.run_id
    ]
    (folder / PREDICTIONS).write_text("".join(f"{json.dumps(prediction)}\n" for prediction in predictions))
    rows = [outcome.model_dump(exclude={"summary", "usage"}) | outcome.usage.model_dump() for outcome in outcomes]
    with (folder / TABLE).open("w", encoding="utf-8", newline="") as stream:
        writer = csv.DictWriter(stream, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


async def _patch(run_id: str) -> str:
    child = RunState(run_id, (event for _, event in open_store().events_after(run_id, 0, without=[ToolAnswered])))
    origin, old = origin_of(child), child.baseline.commit
    try:
        return (await origin.diff(old, child.head, binary=True)).decode()
    except UnicodeDecodeError:
        # JSON holds only Unicode, and git's binary form carries any other bytes through it.
        with origin.private.scratch() as scratch:
            (scratch / "attributes").write_text("* binary\n")
            git = origin.private.git.using({"core.attributesFile": str(scratch / "attributes")})
            return (await git("diff-tree", "-r", "--patch", "--binary", old, child.head)).decode()
