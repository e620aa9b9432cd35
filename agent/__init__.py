"""Longleash: hand it a ticket, get back a checked branch. `await agent.run(ticket, repo=...)` is the way in."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from agent.api import AgentError, InputError, RunResult, resume, run, run_workflow

__all__ = ["AgentError", "InputError", "RunResult", "resume", "run", "run_workflow"]


def __getattr__(name: str) -> Any:
    # Lazily, so that `agent --help` does not pay for it.
    if name in __all__:
        return getattr(import_module("agent.api"), name)
    raise AttributeError(f"module 'agent' has no attribute {name!r}")
