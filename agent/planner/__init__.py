"""The planner: what it is told, and the decisions that it can return. It acts on nothing itself."""

from agent.planner.prompt import News, planner_opening
from agent.planner.tools import Conclusion, Investigate, Proceed, SubmitPlan, UseWorkflow, planner_tools

__all__ = [
    "Conclusion",
    "Investigate",
    "News",
    "Proceed",
    "SubmitPlan",
    "UseWorkflow",
    "planner_opening",
    "planner_tools",
]
