"""How edits and revisions meet a plan."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent import events
from agent.errors import InputError
from agent.plan import Plan, Step, parse_plan
from agent.records import Checkpoint
from agent.runner.revision import edited_by_user, revised_by_planner
from agent.runner.state import RunState

goal_lists = st.lists(st.sampled_from("abcdefgh"), unique=True, min_size=1)


def plan_of(goals):
    return Plan(steps=[Step(goal=goal, success="ok", checks=[f"check {goal}"]) for goal in goals])


def state_with(goals, done=0, running=False):
    state = RunState("run", [])
    state.apply(events.PlanRevised(plan=revised_by_planner(state, plan_of(goals), None)[0], author="planner"))
    for step in state.plan.steps[:done]:
        state.apply(events.StepStarted(step=step.id))
        state.apply(events.StepClosed(step=step.id, summary="", checkpoint=Checkpoint(commit=step.id)))
    if running:
        state.apply(events.StepStarted(step=state.plan.unfinished[0].id))
    return state


def goals_of(steps):
    return [step.goal for step in steps]


@given(first=goal_lists, done=st.integers(0, 3), edit=goal_lists, revision=goal_lists)
def test_done_stays_done_and_no_revision_undoes_an_edit(first, done, edit, revision):
    state = state_with(first, done)
    finished = state.plan.done
    state.apply(events.PlanRevised(plan=edited_by_user(state, plan_of(edit), at_work=True), author="user"))
    assert goals_of(state.plan.unfinished) == [goal for goal in edit if goal not in goals_of(finished)]
    pinned = [step for step in state.plan.steps if step.pinned]
    assert set(edit) - set(first) <= set(goals_of(pinned))

    plan, _ = revised_by_planner(state, plan_of(revision), None)

    assert plan.done == finished == plan.steps[: len(finished)]
    assert [step for step in plan.steps if step.pinned] == pinned
    assert not (set(first) - set(edit)) & set(goals_of(plan.unfinished))
    assert len({step.id for step in plan.steps}) == len(plan.steps)
    assert parse_plan(plan.to_json()) == plan


def test_the_step_in_flight_ends_as_it_began_and_its_rewording_comes_next():
    state = state_with("ab", running=True)
    edit = state.plan.with_step("1", goal="better a")

    assert goals_of(edited_by_user(state, edit, at_work=True).steps) == ["a", "better a", "b"]
    stopped = edited_by_user(state, edit, at_work=False)
    assert [(step.goal, step.status) for step in stopped.steps] == [("better a", "pending"), ("b", "pending")]


@pytest.mark.parametrize(
    ("step_id", "change", "words"),
    [("1", {"goal": "other"}, "is done"), ("1", {"checks": ["new"]}, "is done"), ("2", {"status": "done"}, "checks")],
)
def test_an_edit_cannot_rewrite_history(step_id, change, words):
    state = state_with("ab", done=1)

    with pytest.raises(InputError, match=words):
        edited_by_user(state, state.plan.with_step(step_id, **change), at_work=False)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('{"steps": [}', "line 1 column"),
        ('```json\n{"steps": []}\n```', "which reads '```json'"),
        ('{"steps": [{"goal": "g", "success": "s", "check": "x"}]}', "steps.0.check"),
        ('{"steps": [{"id": 1, "goal": "g", "success": "s"}, {"id": "1", "goal": "h", "success": "s"}]}', "id 1"),
        ('{"steps": [{"id": "../x", "goal": "g", "success": "s"}]}', "steps.0.id"),
        ("[" * 100_000, "recursion limit"),
    ],
    ids=range(6),
)
def test_a_bad_plan_is_refused_with_the_place(text, words):
    with pytest.raises(InputError, match=words):
        parse_plan(text)


@pytest.mark.parametrize("sent", ["aaa", "aa"])
def test_steps_that_read_alike_are_not_taken_for_the_one_that_is_done(sent):
    state = state_with("aaa", done=1)

    for plan in (revised_by_planner(state, plan_of(sent), None)[0], edited_by_user(state, plan_of(sent), at_work=True)):
        assert [step.status for step in plan.steps] == ["done", "pending", "pending"]


def test_an_edit_of_one_step_stands_among_others_with_its_goal():
    state = state_with("aaa")
    edit = edited_by_user(state, state.plan.with_step("2", checks=["mine"]), at_work=True)
    state.apply(events.PlanRevised(plan=edit, author="user"))

    plan, _ = revised_by_planner(state, plan_of("aaa"), None)

    assert sorted(plan.commands) == ["check a", "check a", "mine"]


def test_a_rewind_takes_back_the_checks_of_a_later_edit():
    state = state_with("ab", done=1)
    state.apply(events.PlanRevised(plan=edited_by_user(state, plan_of("ac"), at_work=True), author="user"))
    state.apply(events.Rewound(step="1"))

    assert revised_by_planner(state, plan_of("b"), None)[0].commands == ["check a", "check b"]


def test_a_step_that_was_done_as_the_user_reworded_it_does_not_come_back_as_it_was():
    state = state_with("ab")
    edit = edited_by_user(state, state.plan.with_step("1", success="better"), at_work=True)
    state.apply(events.PlanRevised(plan=edit, author="user"))
    state.apply(events.StepClosed(step="1", summary="", checkpoint=Checkpoint(commit="1")))

    assert goals_of(revised_by_planner(state, plan_of("ab"), None)[0].unfinished) == ["b"]
