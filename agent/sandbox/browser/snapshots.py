"""A page's accessibility snapshot as text: bounded views of it, searches in it, and what its refs stood for."""

import re
from dataclasses import dataclass
from functools import cached_property

from agent.sandbox.browser.arguments import ActionFailed

LONGEST_LINE = 600
MOST_FOUND = 30
NEEDLESS = re.compile(r"^( *- '?(?:link|button) .*) \[cursor=pointer\]", re.MULTILINE)
RECORD = re.compile(r" *- '?(?:row|listitem)\b.*\[ref=(\w+)\]")
LARGEST_RECORD = 40
ATTRIBUTE = re.compile(r" \[[^]\n]*\]")


@dataclass
class Snapshot:
    text: str
    seconds: float = 0

    @cached_property
    def lines(self) -> list[str]:
        return NEEDLESS.sub(r"\1", self.text).split("\n")

    def has(self, ref: str) -> bool:
        return f"[ref={ref}]" in self.text

    def line_of(self, ref: str) -> int:
        if not self.has(ref):
            raise stale(ref)
        return self.text.count("\n", 0, self.text.index(f"[ref={ref}]"))

    def view(self, limit: int, start: int = 0) -> str:
        """Its head and its tail, if it does not fit."""
        lines = self.lines[start:]
        if len(head := fitting(lines, limit)) == len(lines):
            return "\n".join(head)
        head = fitting(lines, limit * 4 // 5)
        tail = fitting(lines[: len(head) - 1 : -1], limit // 5 - 100)[::-1]
        cut = len(lines) - len(head) - len(tail)
        return "\n".join([*head, f"[{cut:,} lines cut: use find, or snapshot with a ref to go on from it]", *tail])

    def find(self, wanted: str, limit: int) -> str:
        """The lines that hold the text, each with its whole table row or list item."""
        folded = " ".join(wanted.split()).casefold()
        hits = [index for index, line in enumerate(self.lines) if folded in line.casefold()]
        shown: dict[int, str] = {}
        for hit in hits[:MOST_FOUND]:
            span = self.record_around(hit) or range(max(hit - 1, 0), min(hit + 2, len(self.lines)))
            shown |= {index: self.lines[index] for index in span if index not in shown}
            if len(line := self.lines[hit]) > LONGEST_LINE and (place := line.casefold().index(folded)) > 200:
                shown[hit] = f"{line[:80]}…{line[place - 120 :]}"
        lines = [f"{'' if index - 1 in shown else '…'}{shown[index]}" for index in sorted(shown)]
        count = f"found: {len(hits):,} lines" + (f", showing the first {MOST_FOUND}" if hits[MOST_FOUND:] else "")
        return "\n".join([count, *fitting(lines, limit)])

    def record_around(self, index: int) -> range | None:
        """The lines of the nearest table row or list item that holds this line, if it is a small one."""
        outer = depth(self.lines[index]) + 1
        for start in range(index, max(index - LARGEST_RECORD, -1), -1):
            if (level := depth(self.lines[start])) < outer:
                outer = level
                if RECORD.match(self.lines[start]):
                    following = [*self.lines[start + 1 : start + LARGEST_RECORD], ""]
                    size = next(n for n, line in enumerate(following, 1) if depth(line) <= level or not line)
                    return range(start, start + size) if size < LARGEST_RECORD else None
        return None

    def record_of(self, ref: str) -> tuple[str, list[str]] | None:
        """The ref and the wording of the row or item that an element is in."""
        if (span := self.record_around(self.line_of(ref))) and (record := RECORD.match(self.lines[span.start])):
            return record[1], [ATTRIBUTE.sub("", self.lines[index]).strip() for index in span]
        return None


def stale(ref: str) -> ActionFailed:
    return ActionFailed(f"The ref {ref} is stale or unknown, so nothing was done. Take one from this snapshot.")


def depth(line: str) -> int:
    return len(line) - len(line.lstrip(" "))


def clipped(text: str, limit: int = LONGEST_LINE) -> str:
    return text if len(text) <= limit else f"{text[: limit - 100]}…{text[-99:]}"


def fitting(lines: list[str], limit: int) -> list[str]:
    kept = []
    for line in map(clipped, lines):
        limit -= len(line.encode(errors="replace")) + 1
        if limit < 0:
            break
        kept.append(line)
    return kept
