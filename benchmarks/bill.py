"""The bill: cl100k tokens under an ideal prefix cache, which keeps every prefix of every request for ever."""

import bisect
import json
from collections import Counter
from dataclasses import dataclass, field
from itertools import takewhile
from operator import eq
from typing import Any

from agent.llm.tokens import vocabulary

CACHED, NEW, OUTPUT = 0.1, 1.25, 5
Message = dict[str, Any]


def tokens_of(text: str) -> list[int]:
    return vocabulary().encode_ordinary(text)


def text_of(message: Message) -> str:
    """What a model reads or writes in a message, without the wire's own JSON."""
    content = message.get("content") or ""
    parts = [content] if isinstance(content, str) else [part.get("text", "") for part in content]
    calls = [f"{call['function']['name']} {call['function']['arguments']}" for call in message.get("tool_calls") or []]
    return "\n".join(parts + calls)


@dataclass
class Charge:
    cached: int = 0
    new: Counter[str] = field(default_factory=Counter)
    """By the part of the request: `tools`, or a message's role."""
    output: int = 0

    @property
    def context(self) -> int:
        return self.cached + self.new.total()

    @property
    def bill(self) -> float:
        return CACHED * self.cached + NEW * self.new.total() + OUTPUT * self.output


@dataclass
class PrefixCache:
    """A tree of the requests seen so far, with one part of a request on each edge."""

    branches: dict[str, tuple[int, PrefixCache]] = field(default_factory=dict)
    ordered: list[list[int]] = field(default_factory=list)

    def charge(self, tools: list[Any], messages: list[Message]) -> Charge:
        parts = [("tools", json.dumps(tools))] + [(message["role"], text_of(message)) for message in messages]
        charge, node = Charge(), self
        for role, text in parts:
            part = f"{role}\n{text}"
            shared = node.branches[part][0] if part in node.branches else node._add(part)
            size, node = node.branches[part]
            charge.cached += shared
            charge.new[role] += size - shared
        return charge

    def _add(self, part: str) -> int:
        """Returns how many of its first tokens were here already. In sorted order, a neighbour shares the most."""
        tokens = tokens_of(part)
        place = bisect.bisect(self.ordered, tokens)
        neighbours = self.ordered[max(0, place - 1) : place + 1]
        self.ordered.insert(place, tokens)
        self.branches[part] = len(tokens), PrefixCache()
        return max((sum(takewhile(bool, map(eq, tokens, other, strict=False))) for other in neighbours), default=0)
