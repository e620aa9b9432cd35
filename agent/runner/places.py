"""The two repos of a run: the user's, and the private one that the sandbox knows as `origin`."""

from pathlib import Path

from agent.config import home
from agent.runner.state import RunState
from agent.workspace import Origin, UserRepo


def repo_of(state: RunState) -> UserRepo:
    return UserRepo(Path(state.started.repo), state.started.subfolder, state.started.is_git)


def origin_of(state: RunState) -> Origin:
    return Origin(home() / state.started.origin)
