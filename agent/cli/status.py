"""What `agent status` prints."""

from typing import Any

from agent import api
from agent.cli.outcome import brief_outcome
from agent.runner import figures
from agent.runner.result import RunResult
from agent.runner.state import RunState
from agent.runner.ticket import title_of
from agent.runner.usage import memory_layers, usage_by_role, usage_by_step
from agent.workflow.report import CallRow
from agent.workflow.result import WorkflowResult

LAST_LOG_LINES = 10


def details(state: RunState) -> dict[str, Any]:
    return {
        "turns": state.turns,
        "seconds": round(state.elapsed, 1),
        "memory": memory_layers(state),
        "usage_by_role": {role: usage.model_dump() for role, usage in usage_by_role(state).items()},
        "usage_by_step": {step: usage.model_dump() for step, usage in usage_by_step(state).items()},
    }


def status_text(result: RunResult, state: RunState) -> str:
    by_step = usage_by_step(state)
    lines = [result.title, f"Repo: {result.repo}", *([f"Branch: {result.branch}"] if result.branch else []), ""]
    for step in state.plan.steps:
        spent = f" ({figures.spending(by_step[step.id])})" if step.id in by_step else ""
        lines.append(f"{step.id}. [{step.label}] {title_of(step.goal)}{spent}")
    if isinstance(result, WorkflowResult):
        lines += [*map(_call_line, api.calls_of(state.id)), *result.log[-LAST_LOG_LINES:]]
    lines += ["", f"Spent: {figures.spending(result.usage)}; {result.turns} turns in {figures.duration(state.elapsed)}"]
    lines += [f"  {role}: {figures.spending(usage)}" for role, usage in usage_by_role(state).items()]
    lines.append(f"Limits: {figures.limits(state.settings)}")
    if state.talks:
        lines.append(
            "Memory, in tokens: " + ", ".join(f"{name} {size:,}" for name, size in memory_layers(state).items())
        )
    return "\n".join([*lines, "", brief_outcome(result)])


def _call_line(row: CallRow) -> str:
    status = row.status + ", replayed" * row.replayed
    return (
        f"{row.id}  [{status}] "
        + f"{row.phase}: " * bool(row.phase)
        + f"{row.name} ({figures.cost(row.usage.cost_usd)})"
    )
