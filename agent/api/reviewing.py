"""Decisions from a view that may be out of date. An approval or an answer counts only for what the person saw."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from agent import events
from agent.api.running import resume, tell
from agent.api.steering import approve, send
from agent.api.watching import watch
from agent.errors import InputError, RunBusy
from agent.runner.ownership import masker_for
from agent.runner.state import RunState
from agent.workflow.script import read_script
from agent.workflow.state import WorkflowState
lazy from agent.sandbox.network import check_host


class Outdated(InputError):
    """What the person acted on has changed since it was shown."""


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]


def proposal_of(state: RunState) -> str | None:
    """Names what is up for approval, with its terms. None while the planner still has a message to work in."""
    if not state.awaits_approval or state.reviewed_messages < len(state.messages) or state.conclusion:
        return None
    script = state.script.source if isinstance(state, WorkflowState) and state.script else ""
    environment = state.prepared.environment.model_dump_json() if state.prepared else ""
    return digest(f"{state.revision} {environment} {script}")


async def approve_seen(run_id: str, seen: str, *, hosts: Sequence[str] = (), include: Sequence[str] = ()) -> None:
    """Approves the proposal named `seen`, and sets the run to work in the background."""
    await _notice_edited_script(watch(run_id).state)
    state = watch(run_id).state
    if state.approved:
        raise Outdated("It has been approved already.")
    if proposal_of(state) != seen:
        what = "script" if isinstance(state, WorkflowState) else "plan"
        raise Outdated(f"The {what} has changed since you saw it, so nothing was approved. Read the new one first.")
    await approve(state.id, hosts=hosts, include=include)
    await _go_on(state.id)


async def answer_seen(run_id: str, seen: str, text: str) -> None:
    """Answers the question whose digest is `seen`, and sets the run to work in the background."""
    question = watch(run_id).state.question
    if question is None or digest(question.question) != seen:
        raise Outdated("That question is no longer open, so your answer was not sent.")
    with suppress(RunBusy):  # Its owner has the answer.
        await resume(run_id, answer=text, detach=True)


async def grant(run_id: str, hosts: Sequence[str]) -> None:
    """Grants hosts before the run has asked for them, or after they were refused."""
    if not hosts:
        raise InputError("Name a host to grant, such as api.example.com.")
    await send(watch(run_id).row.id, events.HostsDecided(granted=[check_host(host) for host in hosts]))


async def tell_and_revise(run_id: str, text: str) -> None:
    """As `tell`, but a proposal that waits for approval is revised at once, and then waits again."""
    await tell(run_id, text, detach=True)
    if watch(run_id).state.awaits_approval:
        await _go_on(run_id, plan_only=True)


async def _go_on(run_id: str, *, plan_only: bool = False) -> None:
    if not watch(run_id).at_work:
        with suppress(RunBusy):
            await resume(run_id, detach=True, plan_only=plan_only)


async def _notice_edited_script(state: RunState) -> None:
    """The file is what would run, so an edit of it becomes the proposal."""
    if isinstance(state, WorkflowState) and state.script and not state.approved and Path(state.script.path).exists():
        script = read_script(Path(state.script.path))
        if masker_for(state.settings)(script.source) != state.script.source:
            await send(state.id, script)
