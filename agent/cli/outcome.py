"""How a run stands, and what the user can do next, in a few lines."""

from agent.plan import Plan
from agent.runner import figures
from agent.runner.result import RunResult
from agent.workflow.result import WorkflowResult


def status_words(result: RunResult) -> str:
    if result.status != "done":
        return result.status
    words = "done, verified" if result.verified else "done, unverified"
    return words + ", original tests failed" * (result.original_tests == "failed")


def brief_outcome(result: RunResult) -> str:
    spent = f" So far: {figures.spending(result.usage)}." if result.status == "stopped" else ""
    left_out = f" Could not run: {'; '.join(result.could_not_run)}." * bool(result.verified and result.could_not_run)
    return (
        f"Run {result.run_id}: {status_words(result)}.{spent}{left_out} {result.summary}".rstrip()
        + f"\n{next_steps(result)}".rstrip()
    )


def next_steps(result: RunResult) -> str:
    run = result.run_id
    if result.status == "running":
        return f"Watch it with `agent log {run} --follow`, or park it with `agent stop {run}`."
    script = result.script if isinstance(result, WorkflowResult) else None
    if isinstance(result, WorkflowResult) and result.status != "stopped":
        if result.questions:
            asked = [f'{q.label}: {q.question}\n  agent resume {q.run_id} --answer "…"' for q in result.questions]
            return "\n".join(asked)
        if result.status != "waiting":
            return f"After an edit of {script or 'the script'}, `agent resume {run}` runs just what changed."
        if not result.question:
            return f"Approve with: agent resume {run} --yes"
    if result.question:
        return f'Answer with: agent resume {run} --answer "…"'
    if result.status == "waiting":
        return f"Approve with `agent resume {run} --yes`, or change it first with `agent plan edit {run}`."
    if result.status == "stopped":
        edit = f"To change the workflow first, edit {script}\n" if script else ""
        return edit + ("" if f"agent resume {run}" in result.summary else f"Go on with: agent resume {run}")
    look = f"`agent diff {run}` shows the changes and `agent apply {run}` puts them in your files. "
    return look * result.has_changes + f'Ask for more with: agent tell {run} "…"'


def plan_text(plan: Plan) -> str:
    lines = []
    for step in plan.steps:
        lines.append(f"{step.id}. {step.goal}" + ("" if step.status == "pending" else f"  [{step.label}]"))
        lines.append(f"   success: {step.success}")
        lines += [f"   check: {check}" for check in step.checks] or ["   no checks of its own"]
    lines += [f"Final check: {check}" for check in plan.checks]
    if plan.hosts:
        lines.append(f"Hosts wanted: {', '.join(plan.hosts)}")
    return "\n".join(lines) or "There is no plan."
