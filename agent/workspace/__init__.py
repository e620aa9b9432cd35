"""Git: the baseline goes into the sandbox, and checkpoints and branches come out."""

from agent.workspace.origin import Origin
from agent.workspace.private_repo import BASELINE_BRANCH
from agent.workspace.user_repo import UserRepo
from agent.workspace.workspace import Workspace

__all__ = ["BASELINE_BRANCH", "Origin", "UserRepo", "Workspace"]
