"""Every operation that a user has. The command line and the page add no rules of their own."""

lazy from agent.api.running import Attendant, resume, run, tell
lazy from agent.api.steering import approve, rewind, set_plan, stop
lazy from agent.api.viewing import apply, diff, follow, list_runs, report, state_of, status
lazy from agent.api.workflows import calls_of, new_workflow, run_workflow, save_workflow
lazy from agent.errors import AgentError, InputError
lazy from agent.runner.result import RunResult
lazy from agent.workflow.result import WorkflowResult

__all__ = [
    "AgentError",
    "Attendant",
    "InputError",
    "RunResult",
    "WorkflowResult",
    "apply",
    "approve",
    "calls_of",
    "diff",
    "follow",
    "list_runs",
    "new_workflow",
    "report",
    "resume",
    "rewind",
    "run",
    "run_workflow",
    "save_workflow",
    "set_plan",
    "state_of",
    "status",
    "stop",
    "tell",
]
