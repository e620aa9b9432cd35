"""Stages 4 and 5: the executor does one step, the harness checks it, and it closes or fails."""

import asyncio
from collections.abc import Callable, Sequence
from functools import partial

from pydantic import BaseModel

from agent import events
from agent.decisions import AskUser, Conclude
from agent.executor import FinishStep, Hands, Repetition, finish_tool, investigation_opening, repetition, step_opening
from agent.llm import Conversation, Model, Tool
from agent.memory.briefing import Briefing
from agent.memory.knowledge import select_knowledge
from agent.memory.layers import Opening, Shares
from agent.plan import Step
from agent.records import Check, Checkpoint
from agent.runner.checks import describe_baseline, describe_failures
from agent.runner.dialogue import Dialogue
from agent.runner.figures import name_changes
from agent.runner.people import answer_for_model
from agent.runner.repo_checks import bears_on
from agent.runner.run import Run
from agent.runner.ticket import commit_message

TRIES = 3
MOST_HAND_OVERS = 25
DECISIONS = ("conclude", "ask_user")
RESTARTED = "The sandbox was restarted. Its files are intact, but background jobs and the browser have ended."
LOST = "The sandbox was lost, and with it all that was done in this step, so the step starts over from the last commit."
RENEWED = "This sandbox is new: it has the earlier steps' commits, but nothing that they installed or started."
LOOP_WARNING = "You are repeating the same calls with the same results. Change your approach, or the step will fail."


async def execute(run: Run, step: Step) -> None:
    state, lite = run.state, run.state.started.lite
    await run.checker.wait()
    if state.plan.unfinished[:1] != [step]:  # The user has edited the plan meanwhile.
        return
    run.bench.traffic.update_grants()
    aside = await _begin(run, step)
    dialogue = _dialogue(run, "executor", state.step_task, partial(_opening, run, step), step.id)
    dialogue.aside = aside
    while state.attempt:
        decision = await _finish(run, dialogue)
        if decision.status == "failed":
            _fail(run, step, decision.summary, await _checkpoint(run, step, decision.summary))
        elif lite and state.settings.output_schema is not None and "output" not in decision.model_fields_set:
            dialogue.answer("Call `conclude` again, with `output`.")
        elif refusal := await _check_and_close(run, step, decision, dialogue.shares):
            dialogue.answer(refusal)


async def investigate(run: Run, question: str) -> str:
    state = run.state
    if not state.finding:
        task = f"question-{state.open['planner'][0].conversation}-{len(state.open['planner'])}"
        dialogue = _dialogue(run, "investigator", task, lambda briefing: investigation_opening(briefing, question))
        await run.checker.wait()
        continued = await run.bench.holds(task)
        await run.bench.enter(task)
        if "investigator" in state.open:
            dialogue.aside = RESTARTED if continued else "The sandbox was lost, and with it your changes to its files."
        decision = await _finish(run, dialogue)
        answer = decision.summary if decision.status == "done" else f"It failed: {decision.summary}"
        run.log.record(events.Investigated(question=question, answer=answer))
    assert state.finding
    return state.finding.answer


async def _begin(run: Run, step: Step) -> str:
    """Starts the step, or finds it as an earlier process left it. Returns what its conversation must be told."""
    state, note = run.state, ""
    if state.attempt and not _touched_sandbox(run):
        return ""
    if state.attempt:
        if await run.bench.holds(state.step_task):
            return RESTARTED
        recorded = state.open.get("executor", [])
        if "executor" not in state.hand_overs and not any(isinstance(e, events.ToolAnswered) for e in recorded):
            return ""  # Its first call never got as far as the files.
        note = LOST
    run.log.record(events.StepStarted(step=step.id, note=note))
    if not state.started.lite:  # whose sandbox starts only if a tool needs it
        await run.bench.enter_soon(state.step_task)
    return ""


def _touched_sandbox(run: Run) -> bool:
    """Whether the attempt in flight may have left anything in the sandbox."""
    replies = [event for event in run.state.open.get("executor", []) if isinstance(event, events.Replied)]
    return "executor" in run.state.hand_overs or any(c.name not in DECISIONS for reply in replies for c in reply.calls)


def _dialogue(
    run: Run, role: events.Role, task: str, opening: Callable[[Briefing], Opening], step: str | None = None
) -> Dialogue:
    state = run.state
    model: Model = run.models.lite if state.started.lite else run.models.executor

    def tools(shares: Shares) -> Sequence[Tool]:
        hands = Hands(
            use=partial(run.bench.use, task),
            browser=lambda: run.bench.browser,
            traffic=run.bench.traffic,
            scratchpad=run.bench.keepsakes,
            run_id=state.id,
            shell_name=f"{state.id}-{task}",
            folder=state.started.subfolder,
            mask=run.log.mask,
            limit=shares.observation_bytes,
            sees_images=model.sees_images,
        )
        finish = finish_tool(lite=state.started.lite, output_schema=state.settings.output_schema)
        return [*hands.tools(), *run.surroundings.tools, finish]

    return Dialogue(run, role, model, tools, opening, step, partial(_catch_loops, run))


async def _finish(run: Run, dialogue: Dialogue) -> FinishStep | Conclude:
    """Lets the executor work, with its questions answered, until it says that it is through."""
    while isinstance(decision := await dialogue.decision(), AskUser):
        dialogue.answer(await answer_for_model(run, dialogue.role, decision))
    assert isinstance(decision, FinishStep | Conclude)
    for guess in decision.guesses:
        run.log.record(events.Guessed(text=guess))
    return decision


def _catch_loops(run: Run, conversation: Conversation) -> BaseModel | None:
    if run.state.attempt and run.state.attempt.hand_overs >= MOST_HAND_OVERS:
        return FinishStep(status="failed", summary=f"It filled {MOST_HAND_OVERS} conversations. Split it up.")
    verdict = repetition(conversation.events)
    if verdict is Repetition.FAIL:
        return FinishStep(
            status="failed", summary="The executor was caught in a loop: the same calls, the same results."
        )
    if verdict is Repetition.WARN and isinstance(conversation.events[-1], events.ToolAnswered):
        conversation.say(LOOP_WARNING)
    return None


def _opening(run: Run, step: Step, briefing: Briefing) -> Opening:
    state = run.state
    assert state.attempt
    checkpoints = [closed.checkpoint for closed in state.closed.values()] + ([state.draft.draft] if state.draft else [])
    knowledge = select_knowledge(
        [entry for entry in run.ground.knowledge if entry.value.strip() not in briefing.knowledge],
        "\n".join([step.goal, step.success, *step.checks]),
        paths=[change.path for checkpoint in checkpoints for change in checkpoint.changes],
        files=run.ground.files,
        budget=min(state.settings.knowledge_tokens, briefing.shares.knowledge) // 2,
    )
    situation = [state.attempt.note, RENEWED * (0 < len(state.closed) == run.bench.renewed_after)]
    if failure := state.draft:
        situation.append(f"The attempt before this one failed: {failure.reason}")
        if failure.draft.changes:
            situation.append(f"Its changes are still in the tree: {name_changes(failure.draft.changes)}")
        situation.append(describe_failures(failure.results, briefing.shares.news))
    situation.append(describe_baseline(state.before.values()))
    commands = [check.command for check in _own_checks(run, step)]
    told = "\n".join(filter(None, situation))
    return step_opening(briefing, step, commands, knowledge.render(), told, lite=state.started.lite)


def _own_checks(run: Run, step: Step) -> list[Check]:
    # A lite agent has no planner to take the user's checks to, so they are its step's.
    users = run.state.settings.checks if run.state.started.lite else []
    return [Check(command=command, source="user") for command in users] + [
        Check(command=command, source="step") for command in step.checks
    ]


async def _check_and_close(run: Run, step: Step, decision: FinishStep | Conclude, shares: Shares) -> str | None:
    """Closes or fails the step, or else returns why the executor must go on."""
    attempt = run.state.attempt
    assert attempt
    checkpoint, transcript = await asyncio.gather(
        _checkpoint(run, step, decision.summary), run.bench.keepsakes.keep_transcript(step.id)
    )
    added = [result.command for result in attempt.results if result.check.source == "executor"]
    added += decision.checks if isinstance(decision, FinishStep) else []
    changed = [change.path for change in checkpoint.changes]
    checks = _own_checks(run, step) + [check for check in run.ground.repo_checks if bears_on(check, changed)]
    checks += [Check(command=command, source="executor") for command in added]
    results = (
        attempt.results if checkpoint.leaks else await run.checker.check_work(checks, run.state.step_task, checkpoint)
    )
    if results or checkpoint.leaks:
        run.log.record(events.StepChecked(step=step.id, results=results, leaks=checkpoint.leaks))
    if not checkpoint.leaks and not any(result.blocks for result in results):
        _close(run, step, decision, checkpoint, transcript)
        return None
    problem = f"A secret's value is in {', '.join(checkpoint.leaks)}." if checkpoint.leaks else "Checks failed."
    if len(attempt.refused_turns) >= TRIES:
        _fail(run, step, f"{problem} That was try {TRIES}. The executor said: {decision.summary}", checkpoint)
        return None
    details = "Take it out." if checkpoint.leaks else describe_failures(results, shares.observation_bytes)
    return f"The step is not done. {problem} Tries left: {TRIES - len(attempt.refused_turns)}.\n{details}"


async def _checkpoint(run: Run, step: Step, summary: str) -> Checkpoint:
    if run.state.started.lite and not _touched_sandbox(run):
        return Checkpoint(commit=run.state.head)
    return await run.bench.checkpoint(run.state.step_task, run.log.mask(commit_message(step.goal, summary)))


def _close(run: Run, step: Step, decision: FinishStep | Conclude, checkpoint: Checkpoint, transcript: str) -> None:
    output, replan = (decision.output, False) if isinstance(decision, Conclude) else (None, decision.replan)
    run.log.record(
        events.StepClosed(
            step=step.id,
            summary=decision.summary,
            checkpoint=checkpoint,
            transcript=transcript,
            output=output,
            replan=replan,
        )
    )


def _fail(run: Run, step: Step, reason: str, draft: Checkpoint) -> None:
    assert run.state.attempt
    run.log.record(events.StepFailed(step=step.id, reason=reason, results=run.state.attempt.results, draft=draft))
