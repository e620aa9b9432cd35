"""Longleash: hand it a ticket, get back a checked branch. `await agent.run(ticket, repo=...)` is the way in."""

lazy from agent.api import AgentError, InputError, RunResult, resume, run, run_workflow

__all__ = ["AgentError", "InputError", "RunResult", "resume", "run", "run_workflow"]
