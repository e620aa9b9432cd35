"""The summaries layer: a paragraph for each closed step, kept within a share of the prompt."""

from dataclasses import replace
from functools import lru_cache

from agent.llm import clip_tokens, count_tokens
from agent.memory.recollection import Memory, Summary

LONGEST_PARAGRAPH = 700
LONGEST_TITLE = 24


def render_summaries(memory: Memory, share: int, transcripts: str) -> str:
    """The newest in full, those before them by title, and the oldest by count."""
    digest = [clip_tokens(memory.digest, share // 2)] if memory.digest else []
    room = share - sum(map(count_tokens, digest))
    paragraphs = [_paragraph(summary, min(LONGEST_PARAGRAPH, room // 2)) for summary in memory.summaries]
    first = _first_shown([tokens for _, tokens in paragraphs], room * 4 // 5)
    titles = newest_within([clip_tokens(s.title, LONGEST_TITLE) for s in memory.summaries[:first][-20:]], room // 5)
    folded = (
        [f"{first} older summaries are left out; search {transcripts}/. The last of them:", *titles] if first else []
    )
    return "\n".join(digest + folded + [text for text, _ in paragraphs[first:]])


def outgrown(memory: Memory, share: int) -> bool:
    """Whether it is time for the planner to compress them, before any must be left out."""
    tokens = sum(_paragraph(summary, LONGEST_PARAGRAPH)[1] for summary in memory.summaries)
    return count_tokens(memory.digest) + tokens > share * 3 // 5


def just_outgrown(memory: Memory, share: int) -> bool:
    return outgrown(memory, share) and not outgrown(replace(memory, summaries=memory.summaries[:-1]), share)


def newest_within(texts: list[str], limit: int) -> list[str]:
    kept: list[str] = []
    for text in reversed(texts):
        limit -= count_tokens(text)
        if limit < 0:
            return kept[::-1] or [clip_tokens(text, limit + count_tokens(text))]
        kept.append(text)
    return kept[::-1]


def _first_shown(sizes: list[int], room: int) -> int:
    """Drops half at a time, so that from most steps to the next the text only grows and stays cached."""
    first = total = 0
    for last, size in enumerate(sizes):
        total += size
        if total > room:
            while total > room // 2 and first < last:
                total -= sizes[first]
                first += 1
    return first


@lru_cache(maxsize=8192)
def _paragraph(summary: Summary, limit: int) -> tuple[str, int]:
    title = clip_tokens(summary.title, LONGEST_TITLE)
    text = f"- {title}: {clip_tokens(summary.text, limit)} {clip_tokens(summary.facts, limit // 3)}".rstrip()
    return text, count_tokens(text)
