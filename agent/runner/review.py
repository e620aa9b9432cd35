"""Stages 2 and 6: the planner is told what happened and decides, and its decision is carried out here."""

import re

from agent import events
from agent.decisions import AskUser
from agent.errors import InputError
from agent.memory.layers import Shares
from agent.memory.summaries import just_outgrown
from agent.plan import MOST_STEPS, START, Plan
from agent.planner import (
    Conclusion,
    Investigate,
    News,
    Proceed,
    SubmitPlan,
    UseWorkflow,
    planner_opening,
    planner_tools,
)
from agent.runner.dialogue import Dialogue, budget_for
from agent.runner.evidence import blockers, original_tests, proves_nothing, rests_on_new_files
from agent.runner.figures import name_changes
from agent.runner.people import answer_for_model, ask
from agent.runner.revision import revised_by_planner
from agent.runner.run import Parked, Run
from agent.runner.state import RunState
from agent.runner.step import investigate
from agent.runner.verification import verify
from agent.sandbox.network import check_host

MOST_IDLE_REVIEWS = 6
MOST_IDLE_TURNS = 24
ASKS_FOR_WORKFLOW = re.compile(r"\bworkflow|\bfan(ning)?[ -]out|\b(parallel|many|several|sub-?) ?agents", re.IGNORECASE)
STUCK = "The planner keeps revising without closing a step. How should it go on?"
ALL_DONE = "These steps are done. `conclude`, or give the new work a goal of its own."


def review_due(run: Run) -> bool:
    state = run.state
    if state.started.lite or state.attempt:
        return False
    return (
        "planner" in state.open
        or not state.plan.unfinished
        or state.failed_step is not None
        or state.reviewed_messages < len(state.messages)
        or state.steps_since_review >= state.settings.review_every
        or (state.steps_since_review > 0 and _summaries_need_compressing(run))
    )


def _summaries_need_compressing(run: Run) -> bool:
    """Left to the next routine review, long ones would be dropped before the planner had read them."""
    return just_outgrown(run.state.memory, Shares(budget_for(run, "planner", run.models.planner)).summaries)


async def review(run: Run) -> None:
    state = run.state
    if state.plan.steps and not state.plan.unfinished and state.reviewed_messages == len(state.messages):
        await verify(run)
    dialogue = Dialogue(
        run,
        "planner",
        run.models.planner,
        lambda _: planner_tools(state.settings.output_schema, offer_workflow=_may_become_workflow(run)),
        lambda briefing: planner_opening(briefing, _news(state)),
    )
    while True:
        await _ask_if_stuck(run)
        match decision := await dialogue.decision():
            case SubmitPlan():
                reply = await _revise(run, decision)
                if reply == ALL_DONE and _was_told(state, ALL_DONE):
                    reply = await _proceed(run, dialogue, Proceed())
            case Proceed():
                reply = await _proceed(run, dialogue, decision)
            case Investigate():
                reply = await investigate(run, decision.question)
            case AskUser():
                reply = await answer_for_model(run, "planner", decision)
            case UseWorkflow():
                with run.log.store.transaction():
                    run.log.record(events.Proceeded())
                    run.log.store.set_kind(state.id, "workflow")
                raise Parked("stopped", "It goes on as a workflow.")
            case Conclusion():
                reply = await _conclude(run, dialogue, decision)
        if reply is None:
            return
        dialogue.answer(reply)


async def conclude_alone(run: Run) -> None:
    """A lite agent has no planner: its one step decides."""
    state = run.state
    if state.failed_step:
        run.log.record(events.Concluded(status="failed", summary=state.failures[-1].reason))
        return
    closed = state.closed[state.plan.steps[-1].id]
    await verify(run)
    _record_conclusion(run, Conclusion(status="done", summary=closed.summary or "Done.", output=closed.output))


def _may_become_workflow(run: Run) -> bool:
    if run.state.started.parent or run.state.approved:
        return False
    return bool(ASKS_FOR_WORKFLOW.search(run.state.started.ticket)) or any(s.has_workflow for s in run.ground.skills)


def _was_told(state: RunState, text: str) -> bool:
    return any(isinstance(event, events.ToolAnswered) and event.text == text for event in state.open["planner"])


def _news(state: RunState) -> News:
    if not state.plan.steps:
        return News()
    if state.failed_step and state.draft:
        return News(failure=state.draft, draft_files=name_changes(state.draft.draft.changes))
    if state.reviewed_messages < len(state.messages):
        return News(message=True)
    if state.plan.unfinished or not state.verification:
        return News(replan=bool(state.plan.done) and state.closed[state.plan.done[-1].id].replan)
    return _verdict(state)


def _verdict(state: RunState) -> News:
    return News(
        verification=state.verification,
        proves_nothing=proves_nothing(state),
        rests_on_new_files=rests_on_new_files(state),
        stumbled=state.stumbled,
        guesses=" | ".join(state.guesses[-10:]),
    )


async def _ask_if_stuck(run: Run) -> None:
    state = run.state
    if state.idle_reviews < MOST_IDLE_REVIEWS and state.idle_planner_turns < MOST_IDLE_TURNS:
        return
    if not state.settings.questions:
        raise Parked("stopped", f"{STUCK} Say so with `agent tell {state.id} TEXT`, then resume.")
    last = f" The last failure: {state.failures[-1].reason}" if state.failures else ""
    await ask(run, events.Asked(question=STUCK + last))


async def _revise(run: Run, call: SubmitPlan) -> str | None:
    """Adopts the plan, or returns why not."""
    state = run.state
    steps = [step.as_step() for step in call.steps]
    rollback_to = state.milestone_named(call.rollback_to) if call.rollback_to else None
    if rollback_to and not run.bench.can_roll_back:
        return "Other agents work in this tree too, so it cannot be rolled back. Undo the changes in a step."
    if rollback_to and rollback_to != START and rollback_to not in state.milestones:
        return f'rollback_to must be "{START}" or the id of a step that is done.'
    if call.keep_from:
        ids = [step.id for step in state.plan.unfinished]
        if call.keep_from not in ids:
            return "keep_from must be the id of an unfinished step."
        steps += [
            step.model_copy(update={"status": "pending"}) for step in state.plan.unfinished[ids.index(call.keep_from) :]
        ]
    if not steps and not state.plan.steps:
        return "A plan needs a step. If there is nothing to change, `conclude`."
    try:
        hosts = state.plan.hosts if call.hosts is None else [check_host(host) for host in call.hosts]
    except InputError as error:
        return str(error)
    proposal = Plan.model_construct(
        steps=steps, checks=state.plan.checks if call.checks is None else call.checks, hosts=hosts
    )
    plan, notices = revised_by_planner(state, proposal, rollback_to)
    if len(plan.steps) > MOST_STEPS:
        return f"A plan holds at most {MOST_STEPS} steps, done ones included."
    run.notice(*notices)
    if plan == state.plan and not plan.unfinished and not rollback_to:
        return ALL_DONE
    for guess in call.guesses:
        run.log.record(events.Guessed(text=guess))
    run.log.record(events.PlanRevised(plan=plan, author="planner", digest=call.digest, rollback_to=rollback_to))
    if rollback_to:
        await run.bench.keepsakes.refresh()
    return None


async def _proceed(run: Run, dialogue: Dialogue, call: Proceed) -> str | None:
    state = run.state
    if call.order:
        unfinished = {step.id: step for step in state.plan.unfinished}
        if not set(call.order) <= set(unfinished):
            return "order must hold ids of unfinished steps."
        steps = [unfinished[step_id] for step_id in dict.fromkeys([*call.order, *unfinished])]
        return await _revise(run, SubmitPlan.model_validate({"steps": [dict(s) for s in steps], "digest": call.digest}))
    if state.plan.unfinished:
        run.log.record(events.Proceeded(digest=call.digest))
        return None
    if not state.closed:
        return "There is no plan to proceed with. Call `submit_plan`, `investigate` or `conclude`."
    summary = " ".join(closed.summary for closed in list(state.closed.values())[-3:])
    return await _conclude(run, dialogue, Conclusion(status="done", summary=summary))


async def _conclude(run: Run, dialogue: Dialogue, call: Conclusion) -> str | None:
    """Ends the run, or returns what the planner must hear first."""
    state = run.state
    if call.status == "done":
        if not state.failed_step and any(step.pinned for step in state.plan.unfinished):
            run.notice("The planner would have ended the run before your own steps, which stand.")
            run.log.record(events.Proceeded())
            return None
        if state.settings.output_schema is not None and "output" not in call.model_fields_set:
            return "Call `conclude` with `output`, which must fit its schema."
        revision = state.revision
        checked_just_now = not state.failed_step and await verify(run)
        if state.revision != revision:  # The user edited the plan while the checks ran.
            run.log.record(events.Proceeded())
            return None
        if checked_just_now and (blockers(state) or original_tests(state) == "failed"):
            return _verdict(state).text(dialogue.briefing())
    _record_conclusion(run, call)
    return None


def _record_conclusion(run: Run, call: Conclusion) -> None:
    """The model's word ends nothing: a run is done only if its checks agree."""
    state, status, summary = run.state, call.status, call.summary
    if status == "done" and (step := state.failed_step):
        status, summary = "failed", f"Step {step.id} failed. The model claims success all the same: {summary}"
    elif status == "done" and (failed := blockers(state)):
        commands = "; ".join(result.command for result in failed)
        status, summary = "failed", f"These checks fail: {commands}. The model claims success all the same: {summary}"
    for guess in call.guesses:
        run.log.record(events.Guessed(text=guess))
    output = call.output if status == "done" else None
    run.log.record(
        events.Concluded(status=status, summary=summary, output=output, outdated=call.outdated, lesson=call.lesson)
    )
