"""Which lines of a log tell of a failure. The guest sifts huge logs with this, and the host what is left."""

from __future__ import annotations

import re
from collections import Counter
from typing import Iterable, Iterator

# Looked for in lowered text: plain searches are many times quicker than a pattern that ignores case.
WORDS = (
    "error",
    "fail",
    "fatal",
    "panic",
    "exception",
    "traceback",
    "assert",
    "denied",
    "not ok",
    "not found",
    "\ne  ",
)
PASSED = re.compile(r"\bPASSED\b|\.\.\. ok$|^\s*(ok|PASS|--- PASS|✓|✔)[ :]")  # as in "test_error_page PASSED"
PLAINLY_FAILED = re.compile(r"\b(FAIL|FAILED|ERROR|FATAL)\b|^E  |(?i:error|panic|exception)(\[\w+\])?:|^not ok")
NUMBER = re.compile(r"\d+")


def byte_size(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode())


def failure_lines(text: str) -> Iterator[str]:
    lowered = f"\n{text}".lower()
    words = [word for word in WORDS if word in lowered]
    if words:
        suspect = re.compile("|".join(words).replace("\n", "^")).search
        yield from (
            line for line in dict.fromkeys(text.split("\n")) if suspect(line.lower()) and not PASSED.search(line)
        )


def most_telling(lines: Iterable[str], room: int) -> list[str]:
    """Those that fit `room` bytes, in their order. One of each kind goes before a second of any, the plainest first."""
    kinds: Counter[str] = Counter()
    ranks = {}
    for line in dict.fromkeys(lines):
        kind = NUMBER.sub("0", line)
        ranks[line] = (kinds[kind] > 0, not PLAINLY_FAILED.search(line))
        kinds[kind] += 1
    chosen = set()
    for line in sorted(ranks, key=ranks.__getitem__):
        if byte_size(line) < room:
            chosen.add(line)
            room -= byte_size(line) + 1
    return [line for line in ranks if line in chosen]
