"""The executor: what it is told, the tools that it works with, and how its loops are caught."""

from agent.executor.prompt import investigation_opening, step_opening
from agent.executor.repetition import Repetition, repetition
from agent.executor.tools import FinishStep, Hands, finish_tool

__all__ = [
    "FinishStep",
    "Hands",
    "Repetition",
    "finish_tool",
    "investigation_opening",
    "repetition",
    "step_opening",
]
