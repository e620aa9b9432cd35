"""The size of a conversation's next request: the provider's last figure, plus an estimate of what has come since."""

from collections.abc import Iterable
from functools import lru_cache

from agent.events import ConversationEvent, ConversationOpened, Prompted, Replied, ToolAnswered
from agent.llm.tokens import count_tokens
from agent.llm.tools import Tool, compact_json

MESSAGE_TOKENS = 4
IMAGE_TOKENS = 1500

count_repeated = lru_cache(maxsize=64)(count_tokens)


class Size:
    """Text is counted only when the answer turns on it. Usually the provider's next figure covers it first."""

    def __init__(self, tools: Iterable[Tool], *, sees_images: bool) -> None:
        self._tools, self._sees_images = tools, sees_images
        self._counted = 0
        self._uncounted: list[str] = []

    @property
    def tokens(self) -> int:
        self._counted += sum(map(count_repeated, self._uncounted))
        self._uncounted.clear()
        return self._counted

    def is_under(self, limit: int) -> bool:
        # No token is shorter than a byte.
        most = self._counted + sum(len(text.encode(errors="replace")) for text in self._uncounted)
        return most < limit or self.tokens < limit

    def add(self, event: ConversationEvent) -> None:
        match event:
            case ConversationOpened():
                self._add_message(event.system, compact_json([tool.definition for tool in self._tools]))
                self._add_message(*event.prompt)
            case Replied(usage=usage):
                # Some servers leave out what they had cached, so a figure far under our own is not believed.
                if usage.input_tokens and usage.output_tokens and self.is_under(2 * usage.input_tokens):
                    self._counted, self._uncounted = usage.input_tokens + usage.output_tokens, []
                else:
                    self._add_message(event.text + "".join(call.name + call.arguments for call in event.calls))
            case ToolAnswered():
                self._add_message(event.text)
                self._counted += IMAGE_TOKENS * len(event.images) * self._sees_images
            case Prompted():
                self._add_message(event.text)

    def _add_message(self, *texts: str) -> None:
        self._uncounted += texts
        self._counted += MESSAGE_TOKENS
