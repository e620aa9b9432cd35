"""Cost, turns and time. They count over all of a run's resumes, and reaching one parks it."""

from agent.config import Settings
from agent.runner.figures import duration
from agent.runner.run import Parked, Run


def check_limits(run: Run) -> None:
    state = run.state
    if reason := spent_limit(state.id, state.settings, state.turns, state.known_cost):
        raise Parked("stopped", reason)
    check_time(run)


def check_time(run: Run) -> None:
    limit = run.state.settings.max_time
    if run.log.elapsed >= limit:
        raise Parked("stopped", _reached(run.state.id, duration(limit), "--max-time"))


def spent_limit(run_id: str, settings: Settings, turns: int, cost: float) -> str | None:
    if turns >= settings.max_turns:
        return _reached(run_id, f"{settings.max_turns} turns", "--max-turns")
    return _reached(run_id, f"${settings.max_cost:g}", "--max-cost") if cost >= settings.max_cost else None


def _reached(run_id: str, limit: str, flag: str) -> str:
    return f"Reached the limit of {limit}. Go on with a higher one: agent resume {run_id} {flag} …"
