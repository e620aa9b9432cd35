"""What a person changes by hand in a run's sandbox. It is never lost, and never slips in unseen."""

from pathlib import Path

from agent import events
from agent.errors import InputError
from agent.plan import Step
from agent.records import Checkpoint, FileChange, Record
from agent.runner.delivery import deliver_branch
from agent.runner.figures import name_changes
from agent.runner.run import Run
from agent.sandbox import Sandbox
from agent.store import Store

OWN_TASK = "by-hand"
LABEL = "Changes made by hand"


class Visit(Record):
    """Kept in a file while a person has the tree, so that a kill leaves word of it."""

    task: str
    found: str
    """A commit of the files as the person found them."""


def visit_file(store: Store, run_id: str) -> Path:
    return store.folder(run_id) / "shell.json"


async def hand_over(run: Run) -> Sandbox:
    """The sandbox with the files of the step in flight if it has them, and otherwise with the run's head."""
    state, bench = run.state, run.bench
    if (visit := _open_visit(run)) and await bench.holds(visit.task):
        return await bench.enter(visit.task)
    task = state.step_task if state.attempt and await bench.holds(state.step_task) else OWN_TASK
    visit = Visit(task=task, found=(await bench.checkpoint(task, "The files before a shell")).commit)
    draft = visit_file(run.log.store, state.id).with_suffix(".draft")
    draft.write_text(visit.model_dump_json(), encoding="utf-8")
    draft.replace(visit_file(run.log.store, state.id))
    return await bench.enter(task)


async def take_in_handiwork(run: Run) -> list[str]:
    """Makes a visit's changes part of the run, if there was one. Returns what the person should be told."""
    if not (visit := _open_visit(run)):
        return []
    if await run.bench.holds(visit.task):
        told = await _take_in(run, visit)
    else:
        told = ["The sandbox was lost before a shell's changes, if it made any, could be kept."]
        run.notice(*told)
    visit_file(run.log.store, run.state.id).unlink()
    if await run.bench.holds(OWN_TASK):
        await run.bench.show(run.state.head, pristine=False)
    return told


def _open_visit(run: Run) -> Visit | None:
    path = visit_file(run.log.store, run.state.id)
    return Visit.model_validate_json(path.read_bytes()) if path.exists() else None


async def _take_in(run: Run, visit: Visit) -> list[str]:
    state = run.state
    checkpoint = await run.bench.checkpoint(visit.task, f"{LABEL}\n\nMade in `agent shell`. No check stands behind it.")
    if checkpoint.leaks and visit.task == OWN_TASK:
        raise InputError(
            f"A secret's value is in {', '.join(checkpoint.leaks)}, so the changes made by hand are not committed. "
            f"They are still in the sandbox: take it out with `agent shell {state.id}`."
        )
    if checkpoint.leaks:
        # No snapshot can be taken to compare with, and the step cannot close until the secret is gone.
        return [_leave_in_step(run, "any of the files")]
    changes = await run.bench.origin.changes(visit.found, checkpoint.commit)
    left_out = [f"Not for the branch ({reason}): {path}" for path, reason in checkpoint.left_out.items()]
    if not changes or (visit.task == OWN_TASK and not checkpoint.changes and not state.draft):
        return ["No files were changed.", *left_out]
    if visit.task != OWN_TASK:
        return [_leave_in_step(run, name_changes(changes)), *left_out]
    return [await _commit(run, checkpoint, changes), *left_out]


def _leave_in_step(run: Run, files: str) -> str:
    assert run.state.attempt
    step = run.state.attempt.step.id
    with run.log.store.transaction():
        run.log.record(events.Told(text=f"I worked by hand in the sandbox during step {step}, on {files}."))
        run.notice(f"Step {step} includes changes made by hand to {files}.")
    return f"Your changes to {files} stay in step {step}, and the model is told of them."


async def _commit(run: Run, checkpoint: Checkpoint, changes: list[FileChange]) -> str:
    state = run.state
    step = Step(id=_free_id(run), goal=LABEL, success="They are committed.")
    summary = f"The user changed {name_changes(changes)} in `agent shell`."
    if state.draft and state.draft.draft.changes:
        summary += f" The commit also holds what the failed step {state.draft.step} had left in the tree."
    # A step that had begun or failed starts again on the new files.
    unfinished = [other.model_copy(update={"status": "pending"}) for other in state.plan.unfinished]
    plan = state.plan.model_copy(update={"steps": [*state.plan.done, step, *unfinished]})
    with run.log.store.transaction():
        run.log.record(events.PlanRevised(plan=plan, author="user"))
        run.log.record(events.StepClosed(step=step.id, summary=summary, checkpoint=checkpoint))
        if "planner" in state.open:  # Its conversation began before this step was there to be shown.
            run.log.record(events.Told(text=f"I changed {name_changes(changes)} by hand; that is committed."))
        run.log.store.set_result(state.id, None)
    await deliver_branch(run.log, state)
    branch = f" on {state.delivered.branch}" if state.delivered and state.delivered.branch else ""
    return f"Your changes to {name_changes(changes)} are committed{branch} as step {step.id}: done, unchecked."


def _free_id(run: Run) -> str:
    return f"hand-{1 + sum(step_id.startswith('hand-') for step_id in run.state.step_ids)}"
