"""Stage 7, second half: the branch in the user's repo."""

from agent import events
from agent.runner.places import origin_of, repo_of
from agent.runner.state import RunState
from agent.store import RunLog


async def deliver_branch(log: RunLog, state: RunState, name: str | None = None) -> None:
    """Brings the run's branch to its last finished step."""
    await _carry_out_intent(log, state, name)
    if (state.delivered.commit != state.head) if state.delivered else state.has_commits:
        log.record(events.Delivering(commit=state.head))
        await _carry_out_intent(log, state, name)


async def _carry_out_intent(log: RunLog, state: RunState, name: str | None) -> None:
    """A crash may have left it half done, and doing it again is harmless."""
    if commit := state.delivering:
        last = state.delivered
        branch = last.branch if last and last.branch else name or f"agent/{state.id}"
        replacing = last.commit if last else None
        delivered = await origin_of(state).deliver(repo_of(state), commit, branch, replacing=replacing)
        log.record(events.Delivered(commit=commit, branch=delivered))
