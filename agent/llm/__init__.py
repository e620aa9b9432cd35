"""Models, and the tool-call loop that both roles use. The only package that imports litellm."""

from agent.llm.catalog import Models, load_models
from agent.llm.conversation import Conversation
from agent.llm.doctor import Finding, check_models
from agent.llm.model import Model
from agent.llm.recall import RecallReport, Trial, measure_recall
from agent.llm.schemas import check_schema
from agent.llm.tokens import clip_tokens, count_tokens
from agent.llm.tools import Tool, ToolResult

__all__ = [
    "Conversation",
    "Finding",
    "Model",
    "Models",
    "RecallReport",
    "Tool",
    "ToolResult",
    "Trial",
    "check_models",
    "check_schema",
    "clip_tokens",
    "count_tokens",
    "load_models",
    "measure_recall",
]
