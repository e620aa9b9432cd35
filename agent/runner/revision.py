"""How a new plan meets the old one. Done stays done, and what a person wrote stays theirs. No I/O."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from itertools import count

from agent.errors import InputError
from agent.plan import START, Plan, Step
from agent.runner.state import RunState

Likeness = Callable[[Step], Hashable]
# A planner numbers its steps as it likes, so its ids count for less than its words.
PLANNERS_LIKENESSES: tuple[Likeness, ...] = (
    lambda step: (step.id, step.wording),
    lambda step: step.wording,
    lambda step: (step.id, step.goal),
    lambda step: step.goal,
)
USERS_LIKENESSES: tuple[Likeness, ...] = (lambda step: step.id, lambda step: step.wording)


def revised_by_planner(state: RunState, proposal: Plan, rollback_to: str | None) -> tuple[Plan, list[str]]:
    """The plan after `submit_plan`, and what the user must be told about it."""
    done = state.milestones[rollback_to].plan.done if rollback_to in state.milestones else state.plan.done
    steps, notices = [], []
    for step, known in zip(proposal.steps, _known_as(proposal.steps, state.plan.unfinished), strict=True):
        if known or not any(_repeats(step, finished) for finished in done):
            steps.append(step)
        else:
            notices.append(f"The planner listed a finished step again, and it stays done: {step.goal}")
    if rollback_to and (undone := [step.id for step in state.plan.done if step not in done]):
        notices.append(f"The planner rolled back step {', '.join(undone)}.")

    kept, overruled = _with_edits_kept(state, steps)
    if overruled and state.heard["planner"] > state.reviewed_messages:
        # The user may have asked for just this, so it is allowed, but never silently.
        notices.append(f"After your message the planner changed your edit of the plan: {'; '.join(overruled)}")
    else:
        steps = kept
        if overruled:
            notices.append(f"The planner would have undone your edit of the plan, which stands: {'; '.join(overruled)}")
    if (failed := state.failed_step) and failed.pinned and failed.goal not in [step.goal for step in steps]:
        notices.append(f"Your step {failed.id} failed, and the planner replaced it: {failed.goal}")

    plan = proposal.model_copy(update={"steps": done + _numbered(steps, done, state.step_ids)})
    if dropped := [check for check in state.user_checks if check not in plan.commands]:
        notices.append(f"The planner may not drop your check, so it runs at the end: {'; '.join(dropped)}")
    return plan.model_copy(update={"checks": plan.checks + dropped}), notices


def _repeats(step: Step, finished: Step) -> bool:
    """The planner may know a step that the user reworded only as it was."""
    if step.goal != finished.goal:
        return False
    return step.success == finished.success or step.id == finished.id or finished.pinned


def _with_edits_kept(state: RunState, steps: list[Step]) -> tuple[list[Step], list[str]]:
    """The planner's steps with the user's edits put back, and the goals for which that took a change."""
    old = state.plan.unfinished
    pinned = [step for step in old if step.pinned and step.status == "pending"]
    overruled = [step.goal for step in steps if step.goal in state.removed_goals]
    kept = [step for step in steps if step.goal not in state.removed_goals]
    ids = [known.id if known else None for known in _known_as(kept, old)]
    for step in (step for step in pinned if step.id not in ids):
        overruled.append(step.goal)
        before = {other.id for other in old[: old.index(step)]}
        earlier = [place + 1 for place, other in enumerate(ids) if other in before]
        later = [place for place, other in enumerate(ids) if other]
        place = max(earlier, default=min(later, default=len(kept) if before else 0))
        kept.insert(place, step)
        ids.insert(place, step.id)
    pinned_ids = {step.id for step in pinned}
    for place, step in zip([place for place, other in enumerate(ids) if other in pinned_ids], pinned, strict=True):
        if kept[place].wording != step.wording and step.goal not in overruled:
            overruled.append(step.goal)
        kept[place] = step
    return kept, overruled


def _known_as(
    steps: list[Step], old: list[Step], likenesses: Iterable[Likeness] = PLANNERS_LIKENESSES
) -> list[Step | None]:
    """The old step that each stands for, if any. Steps may read alike, so each is matched once, the last first."""
    matches: dict[int, Step] = {}
    for likeness in likenesses:
        taken, free = {step.id for step in matches.values()}, defaultdict(list)
        for step in old:
            if step.id not in taken:
                free[likeness(step)].append(step)
        for place in reversed(range(len(steps))):
            if place not in matches and (alike := free[likeness(steps[place])]):
                matches[place] = alike.pop()
    return [matches.get(place) for place in range(len(steps))]


def edited_by_user(state: RunState, edit: Plan, *, at_work: bool) -> Plan:
    """The plan after a person's edit. While the run is `at_work`, the step in flight ends as it began."""
    old = state.plan.steps
    fixed = [step for step in old if step.status == "done" or (at_work and step.status == "running")]
    steps = []
    for step, known in zip(edit.steps, _known_as(edit.steps, old, USERS_LIKENESSES), strict=True):
        if known and known.status == "done":
            if (step.goal, step.success) != (known.goal, known.success) or not set(step.checks) <= set(known.checks):
                raise InputError(f"Step {known.id} is done and cannot change. Add a step, or use `agent rewind`.")
        elif step.status == "done" and state.revision:
            raise InputError(f"Only its checks can make a step done. Remove it instead: {step.goal}")
        elif known and known.wording == step.wording:
            steps += [] if known in fixed else [known]
        else:
            steps.append(step.model_copy(update={"status": "pending", "evidence": None, "pinned": True}))
    if not steps and not fixed:
        raise InputError("The plan has no steps. Give it at least one.")
    steps = _with_moves_pinned(steps, [step for step in old if step in steps])
    return edit.model_copy(update={"steps": fixed + _numbered(steps, fixed, state.step_ids)})


def _with_moves_pinned(steps: list[Step], old_order: list[Step]) -> list[Step]:
    new_order = [step for step in steps if step in old_order]
    moved = [step for step, was in zip(new_order, old_order, strict=False) if step != was]
    # A step that was under way when the run stopped goes on only if it still comes first.
    return [
        step.model_copy(update={"pinned": step.pinned or step in moved, "status": "pending"})
        if place or step.status != "running"
        else step
        for place, step in enumerate(steps)
    ]


def _numbered(steps: list[Step], fixed: list[Step], ever_used: Iterable[str]) -> list[Step]:
    """Gives an id to each step that lacks one of its own. No id is handed out twice in a run."""
    taken = {START, "", *(step.id for step in fixed)}
    reserved = {*ever_used, *(step.id for step in steps)}
    fresh = (str(number) for number in count(1) if str(number) not in reserved)
    numbered = []
    for step in steps:
        step_id = next(fresh) if step.id in taken else step.id
        taken.add(step_id)
        numbered.append(step.model_copy(update={"id": step_id}))
    return numbered
