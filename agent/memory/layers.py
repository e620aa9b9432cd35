"""How a conversation's opening is put together from the layers, and what share of the budget each gets."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from agent.llm import count_tokens

# Most blocks are the same from one step to the next.
_tokens = lru_cache(maxsize=256)(count_tokens)


@dataclass(frozen=True)
class Shares:
    """Token limits for the parts of a prompt. The caps keep a large window from making every prompt large."""

    budget: int

    @property
    def outline(self) -> int:
        return min(700, self.budget // 16)

    @property
    def instructions(self) -> int:
        return self.budget // 5

    @property
    def knowledge(self) -> int:
        return self.budget // 5

    @property
    def plan(self) -> int:
        return min(2000, self.budget // 8)

    @property
    def summaries(self) -> int:
        return min(3000, self.budget // 8)

    @property
    def notes(self) -> int:
        return min(1500, self.budget // 16)

    @property
    def messages(self) -> int:
        return self.budget // 6

    @property
    def news(self) -> int:
        return min(3000, self.budget // 5)

    @property
    def observation_bytes(self) -> int:
        return min(10_000, self.budget // 2)


class Block(NamedTuple):
    layer: str
    heading: str
    text: str


class Opening(NamedTuple):
    system: str
    prompt: list[str]
    layers: dict[str, int]


def opening(system: Sequence[Block], lasting: Sequence[Block], changing: Sequence[Block]) -> Opening:
    """Blocks go from the most stable to the least, so that provider caches hit. Empty ones are left out.

    Those `lasting` for the whole run become one, since a provider's cache ends where a block does.
    """
    layers: dict[str, int] = {}

    def shown(parts: Sequence[Block]) -> list[str]:
        texts = []
        for layer, heading, text in parts:
            if text:
                texts.append(f"# {heading}\n{text}" if heading else text)
                layers[layer] = layers.get(layer, 0) + _tokens(texts[-1])
        return texts

    return Opening("\n\n".join(shown(system)), ["\n\n".join(shown(lasting)), *shown(changing)], layers)
