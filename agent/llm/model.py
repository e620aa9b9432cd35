"""What a conversation needs of a model, whether a provider serves it or a script."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from agent.events import ConversationEvent, ConversationOpened, Event, Replied
from agent.llm.size import Size
from agent.llm.tools import Tool


@dataclass(frozen=True)
class Request:
    events: Sequence[ConversationEvent]
    """The conversation so far. It grows if `record` is given one of its events."""
    tools: Sequence[Tool]
    record: Callable[[Event], object]
    size: Size
    prose: bool = False
    cache_key: str | None = None
    earlier_replies: int = 0

    @property
    def opened(self) -> ConversationOpened:
        assert isinstance(self.events[0], ConversationOpened)
        return self.events[0]

    @property
    def replies(self) -> list[Replied]:
        return [event for event in self.events if isinstance(event, Replied)]


class Model(ABC):
    name: str
    window: int
    sees_images: bool
    priced: bool

    @abstractmethod
    async def ask(self, request: Request) -> Replied:
        """The next reply, not yet recorded."""
