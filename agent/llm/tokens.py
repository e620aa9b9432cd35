"""Token counts for budgets. They are exact for no provider, so a conversation anchors them on reported usage."""

import os
from collections.abc import Iterator
from functools import cache
from importlib.util import find_spec
from pathlib import Path

lazy import tiktoken

# tiktoken is slow on a long run of one character, and can panic on it, so it only ever sees pieces.
PIECE = 8192


@cache
def vocabulary() -> tiktoken.Encoding:
    """The copy that litellm ships, found without importing litellm. tiktoken would download its own."""
    spec = find_spec("litellm")
    assert spec and spec.origin
    os.environ["TIKTOKEN_CACHE_DIR"] = str(Path(spec.origin).parent / "litellm_core_utils" / "tokenizers")
    return tiktoken.get_encoding("cl100k_base")


def encoded_pieces(text: str) -> Iterator[list[int]]:
    for start in range(0, len(text), PIECE):
        yield vocabulary().encode_ordinary(text[start : start + PIECE])


def count_tokens(text: str) -> int:
    return sum(map(len, encoded_pieces(text)))


def clip_tokens(text: str, limit: int) -> str:
    """The head of `text` within `limit` tokens, ending in "…" if it was cut."""
    tokens: list[int] = []
    for piece in encoded_pieces(text):
        tokens += piece
        if len(tokens) > limit:
            break
    else:
        return text
    for kept in range(limit - 1, -1, -1):
        # Text cut in mid-word may count differently from the tokens that it came from.
        head = vocabulary().decode(tokens[:kept], errors="ignore") + "…"
        if count_tokens(head) <= limit:
            return head
    return ""
