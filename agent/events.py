"""A run is an append-only list of these events. Everything else is derived from them."""

from typing import Any, Literal

from agent.records import Record, ToolCall, Usage

Role = Literal["planner", "executor", "investigator"]


class Event(Record):
    at: float = 0
    """Unix time."""
    elapsed: float = 0
    """Seconds that the run has worked so far, without the time that it waited or slept."""


class ConversationEvent(Event):
    conversation: int


class ConversationOpened(ConversationEvent):
    role: Role
    step: str | None = None
    system: str
    prompt: list[str]
    """The first user message, in blocks from the most stable to the least."""
    layers: dict[str, int] = {}
    """Tokens by memory layer."""


class Replied(ConversationEvent):
    model: str
    message: dict[str, Any]
    """As the provider gave it, reasoning and signatures included. Only `agent.llm` looks inside."""
    text: str = ""
    calls: list[ToolCall] = []
    finish_reason: str | None = None
    usage: Usage
    context_tokens: int = 0
    """The size of the request that this answers."""


class ToolAnswered(ConversationEvent):
    call_id: str
    tool: str
    text: str
    images: list[str] = []
    """Paths of PNG files on the host."""
    invalid: bool = False
    """The call was malformed and never ran."""
    seconds: float = 0


class Prompted(ConversationEvent):
    """A message to the model in mid-conversation, from the harness or the user."""

    text: str


class SignaturesRefused(ConversationEvent):
    """The provider rejected a reasoning signature, so the rest of the conversation goes without them."""


class ModelRetried(Event):
    model: str
    reason: str
    wait: float
