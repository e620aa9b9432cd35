"""Workflows: a script fans out whole agents, and a resumed run never pays twice.

A script has these names without an import. They are here too so that editors and type checkers know them.
"""

from agent.workflow.primitives import WorkflowAgentError, agent, log, parallel, pipeline, register_workflow

__all__ = ["WorkflowAgentError", "agent", "log", "parallel", "pipeline", "register_workflow"]
