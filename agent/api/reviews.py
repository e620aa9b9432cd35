"""From a pull request's reviews back to its run."""

from typing import Any

from agent import events
from agent.api.github import Proposal, open_pull_request
from agent.api.running import NOBODY, Attendant, resume
from agent.api.steering import send
from agent.api.viewing import state_of, status
from agent.errors import InputError
from agent.runner.places import origin_of
from agent.runner.result import RunResult
from agent.runner.ticket import clean_ticket
from agent.workflow.state import WorkflowState


async def address_reviews(
    run_id: str, *, base: str | None = None, attendant: Attendant = NOBODY, **options: Any
) -> RunResult:
    """Goes on with the comments that the run has not heard yet, and once it is done, updates the pull request."""
    state = state_of(run_id)
    if isinstance(state, WorkflowState) or state.started.parent:
        raise InputError("A workflow takes no reviews. Check out its branch, and start a run from there.")
    proposal = await Proposal.of(state.id, base)
    if not (pull_request := await proposal.find()):
        raise InputError(f"Run {state.id} has no pull request yet. Open one with `agent pr {state.id}`.")
    await proposal.route.source.own_tip(origin_of(state), proposal.branch)
    if message := await pull_request.feedback("\n".join(state.messages)):
        await send(state.id, events.Told(text=clean_ticket(message, "The review")))
    else:
        attendant.progress(f"{pull_request.url} has no new comments.")
    if (await resume(state.id, attendant=attendant, **options)).status == "done":
        return await open_pull_request(state.id, base=base)
    return status(state.id)
