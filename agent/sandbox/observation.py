"""The one path that text takes to a model: decode, strip terminal noise, mask, bound.

Masking comes before our own cuts, so they cannot split a secret. The guest's cuts come earlier, and whatever could
be part of a secret is trimmed from their edges.
"""

import re
from collections.abc import Iterable

from agent.masking import Masker
from agent.sandbox.bounding import Excerpt, abridge
from agent.sandbox.guest.failures import byte_size
from agent.sandbox.results import CommandResult, Output
from agent.sandbox.terminal import clean

WHOLE = 10_000
LINE_END = re.compile(rb"[\r\n]")


def observe(result: CommandResult, mask: Masker, limit: int = WHOLE) -> str:
    """A tool result: the named fields, then the output."""
    fields = [] if result.exit_code is None else [f"exit_code: {result.exit_code}"]
    if result.timed_out:
        fields.append(f"timed_out: the command timed out after {result.seconds:.0f} s; it and its children were killed")
    if result.interrupted:
        fields.append("interrupted: the command was cut off and is not run again; check what it got done")
    if result.out_of_memory:
        fields.append("out_of_memory: a process was killed at the sandbox's memory limit")
    if result.job:
        fields.append(f"job: {result.job} (`wait-job {result.job}` waits for it, `kill -- -{result.pid}` ends it)")
        fields.append(f"log: {result.output.path}")
    fields += [f"note: {note}" for note in result.notes]
    text = observe_output(result.output, mask, limit)
    return "\n".join([*fields, text] if text else fields)


def observe_output(output: Output, mask: Masker, limit: int = WHOLE) -> str:
    if len(output.parts) == 1:
        return bounded(readable(output.parts[0].decode(errors="replace"), mask), limit, output.path)
    head, *failures, tail = output.parts
    spellings = [spelling.replace("\r", "").replace("\n", "") for spelling in mask.names]

    def piece(data: bytes, *, cut_before: bool, cut_after: bool) -> str:
        text = readable(data.decode(errors="replace"), mask)
        if cut_before:
            text = trim_end(text[::-1], [spelling[::-1] for spelling in spellings])[::-1]
        return trim_end(text, spellings) if cut_after else text

    middle = [
        piece(line, cut_before=True, cut_after=True)
        for line in failures
        if not any(clean(line.decode(errors="replace")) in spelling for spelling in spellings)
    ]
    excerpt = Excerpt(
        piece(whole_lines_of_head(head), cut_before=False, cut_after=True).removesuffix("\n").split("\n"),
        middle,
        piece(whole_lines_of_tail(tail), cut_before=True, cut_after=False).removesuffix("\n").split("\n"),
    )
    return abridge(excerpt, output.size, limit, output.path)


def observe_text(text: str, mask: Masker, limit: int = WHOLE) -> str:
    """For text that comes from no command: an edit, the browser, an MCP server."""
    return bounded(readable(text, mask), limit, None)


def readable(text: str, mask: Masker) -> str:
    # Masked on both sides of cleaning: colour can break a secret up, and cleaning can change one that holds a CR.
    masked = mask(text)
    cleaned = clean(masked)
    return masked if cleaned == masked else mask(cleaned)


def bounded(text: str, limit: int, path: str | None) -> str:
    size = byte_size(text)
    text = text.removesuffix("\n")
    return text if size <= limit else abridge(Excerpt(text.split("\n")), size, limit, path)


def whole_lines_of_head(head: bytes) -> bytes:
    lines, _, rest = head.rpartition(b"\n")
    return lines if b"\r" in rest or len(rest) < len(lines) else head


def whole_lines_of_tail(tail: bytes) -> bytes:
    end = LINE_END.search(tail, 0, len(tail) // 2)
    return tail[end.end() :] if end else tail


def trim_end(text: str, spellings: Iterable[str]) -> str:
    """Without any ending that a secret could begin with, wherever its lines break."""
    text = text.rstrip("\ufffd")
    longest = 0
    for spelling in spellings:
        ending = text[-2 * len(spelling) - 2 :].replace("\n", "")
        start = ending.find(spelling[0])
        while start >= 0 and not spelling.startswith(ending[start:]):
            start = ending.find(spelling[0], start + 1)
        if start >= 0:
            longest = max(longest, len(ending) - start)
    end = len(text)
    while longest:
        end -= 1
        longest -= text[end] != "\n"
    return text[:end]
