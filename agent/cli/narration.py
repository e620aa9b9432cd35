"""Events as lines of text, for the live view and for `agent log`."""

from collections.abc import Iterator
from difflib import unified_diff
from typing import NamedTuple

from agent import events as e
from agent.cli.outcome import plan_text
from agent.memory.working import call_text
from agent.records import CheckResult
from agent.runner import figures
from agent.runner.evidence import unusable
from agent.runner.state import RunState
from agent.runner.ticket import title_of
from agent.workflow import events as w
from agent.workflow.state import WorkflowState

WIDTH = 110
SPEAK_FOR_THEMSELVES = ("submit_plan", "finish_step", "conclude", "ask_user", "proceed")


class Line(NamedTuple):
    text: str
    style: str = ""


def narrate(state: RunState, event: e.Event, *, in_full: bool = False) -> Iterator[Line]:
    if isinstance(event, e.ConversationEvent):
        yield from _turn(event, in_full)
    else:
        yield from _course(state, event)
        yield from _workflow(state, event) if isinstance(state, WorkflowState) else _work(state, event)


def terms(state: RunState) -> list[str]:
    """What a person approves along with the plan."""
    lines = [f"Your check: {check}" for check in state.settings.checks]
    if prepared := state.prepared:
        environment = prepared.environment
        lines += [f"Repo check: {check.command}" for check in prepared.repo_checks]
        lines += [f"Image: {image}" for image in (environment.image or environment.dockerfile,) if image]
        lines += [f"Setup ({environment.source}): {command}" for command in environment.setup]
        lines += [f"Service {name}: {service.command}" for name, service in environment.services.items()]
    if state.taken and (untracked := state.baseline.untracked):
        more = f" and {len(untracked) - 10} more" if len(untracked) > 10 else ""
        lines.append(f"Untracked, so left out: {', '.join(untracked[:10])}{more}")
    at_once = f", {state.settings.concurrency} children at once" if isinstance(state, WorkflowState) else ""
    return [*lines, f"Limits: {figures.limits(state.settings)}{at_once}"]


def proposal(state: RunState) -> str:
    """What waits for approval."""
    if isinstance(state, WorkflowState) and state.script:
        shown = [f"Script: {state.script.path}\n", state.script.source, *state.script.warnings]
        shown += _changes(state.source_last_run, state.script.source)
    else:
        shown = ["Plan", plan_text(state.plan)]
    return "\n".join(["", *shown, *terms(state)])


def _changes(before: str, now: str) -> list[str]:
    lines = list(unified_diff(before.splitlines(), now.splitlines(), n=0, lineterm=""))[2:] if before else []
    return ["Changed since it last ran:", *lines] if lines else []


def _turn(event: e.ConversationEvent, in_full: bool) -> Iterator[Line]:
    match event:
        case e.Replied() if in_full:
            yield from (Line(_indented(text)) for text in (event.text, *map(call_text, event.calls)) if text)
        case e.Replied():
            calls = [call_text(call) for call in event.calls if call.name not in SPEAK_FOR_THEMSELVES]
            yield from (Line(f"  {title_of(text, WIDTH)}", "dim") for text in calls)
        case e.ToolAnswered() | e.Prompted() if in_full:
            yield Line(_indented(event.text, "    "), "dim")


def _course(state: RunState, event: e.Event) -> Iterator[Line]:
    match event:
        case e.RunStarted():
            yield Line(f"Run {state.id}: {title_of(event.ticket)}", "bold")
        case e.Prepared():
            models = ", ".join(f"{role} {name}" for role, name in event.models.items())
            yield Line(f"Models: {models}. Sandbox: {state.settings.sandbox}.", "dim")
            if event.unpriced:
                yield Line(
                    f"No price is known for {', '.join(event.unpriced)}, so only turns and time limit it.", "dim"
                )
        case e.Noticed():
            yield Line(event.text, "yellow")
        case e.PlanRevised() if state.approved and event.author != "harness":
            yield Line(f"\nPlan, revised by the {event.author}", "bold")
            yield Line(plan_text(event.plan.model_copy(update={"steps": event.plan.unfinished})))
        case e.Approved() if not state.started.parent:
            yield Line(proposal(state))
        case e.Halted() if state.awaits_approval and event.status == "waiting":
            yield Line(proposal(state))
            if hosts := state.plan.hosts:
                yield Line(
                    f"--yes grants no host. To grant these, add: --allow-host {' --allow-host '.join(hosts)}", "yellow"
                )
        case e.ModelRetried():
            yield Line(
                f"  {event.model}: {title_of(event.reason, WIDTH).rstrip('.')}. Trying again in {event.wait:.0f}s.",
                "yellow",
            )
        case e.Asked():
            yield Line(f"\nQuestion: {event.question}", "bold yellow")
        case e.Answered() | e.Told():
            yield Line(f"You: {event.text}", "cyan")
        case e.Guessed():
            yield Line(f"  Guess: {event.text}", "yellow")
        case e.Delivered() if event.branch:
            yield Line(f"Delivered {event.branch}", "bold")


def _work(state: RunState, event: e.Event) -> Iterator[Line]:
    match event:
        case e.StepStarted() if state.attempt:
            place = f"{len(state.plan.done) + 1} of {len(state.plan.steps)}"
            yield Line(f"\nStep {event.step} ({place}): {title_of(state.attempt.step.goal, WIDTH)}", "bold")
            if event.note:
                yield Line(f"  {event.note}", "yellow")
        case e.ChecksRanBefore():
            for result in (result for result in event.results if not result.passed):
                how = "Could not run in this sandbox" if unusable(result) else "Not passing before the run"
                yield Line(f"{how}: {result.command}", "dim")
        case e.StepChecked():
            yield from map(_check, event.results)
        case e.StepClosed():
            step = state.plan.step(event.step)
            changed = figures.name_changes(event.checkpoint.changes) or "no changes"
            yield Line(f"  {step and step.label}: {changed} · {figures.spending(state.usage)} so far", "green")
        case e.StepFailed():
            yield Line(f"  failed: {event.reason}", "red")
        case e.Investigated():
            yield Line(f"  Found: {title_of(event.answer, WIDTH)}")
        case e.HandedOver():
            yield Line("  The conversation is full, and goes on in a new one.", "dim")
        case e.Verified() if event.results:
            yield Line("\nChecks on the result", "bold")
            for result in event.results:
                yield _check(result)
                if failure := event.old_failures.get(result.command):
                    lacking = f", which lacks {', '.join(failure.new_files)}" * bool(failure.new_files)
                    yield Line(
                        f"    fails on the old source{lacking}: {failure.reason}", "yellow" if lacking else "dim"
                    )
        case e.NetworkUsed() if event.refused:
            yield Line(f"  Refused: {', '.join(event.refused)}", "yellow")


def _workflow(state: WorkflowState, event: e.Event) -> Iterator[Line]:
    match event:
        case w.PassBegan() if state.passes > 1 and state.script:
            yield from (Line(warning, "yellow") for warning in state.script.warnings)
        case w.Registered():
            phases = event.metadata.get("phases")
            titles = [str(p.get("title")) for p in phases if isinstance(p, dict)] if isinstance(phases, list) else []
            yield Line(f"\n{event.metadata.get('name', 'Workflow')}: {' → '.join(titles)}".rstrip(": "), "bold")
        case w.Logged():
            yield Line(event.text, "cyan")
        case w.CallBegan():
            yield Line(f"  ▸ {_call(state, event.call)}", "dim")
        case w.CallEnded() if event.status == "done":
            yield Line(f"  ✓ {_call(state, event.call)}", "green")
        case w.CallEnded():
            yield Line(f"  ✗ {_call(state, event.call)}: {title_of(event.error or 'failed', WIDTH)}", "red")
        case w.BranchesDelivered():
            yield from (Line(f"Delivered {kept.branch}", "bold") for kept in event.branches.values())
        case w.ResultChecked():
            yield from map(_check, event.results)


def _call(state: WorkflowState, call_id: str) -> str:
    call = state.calls[call_id]
    return f"{call.id} " + f"[{call.phase}] " * bool(call.phase) + title_of(call.name)


def _check(result: CheckResult) -> Line:
    command = title_of(result.command, WIDTH)
    if result.passed:
        return Line(f"  ✓ {command}", "green")
    how = "timed out" if result.timed_out else f"exit {result.exit_code}"
    return Line(f"  ✗ {command} ({how}{', as before the run' * result.excused})", "yellow" if result.excused else "red")


def _indented(text: str, margin: str = "  ") -> str:
    return margin + text.rstrip().replace("\n", "\n" + margin)
