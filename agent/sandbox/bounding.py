"""Abridging long output to what a model needs of it: the head, the tail and the failure lines between them."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import groupby

from agent.sandbox.guest.failures import NUMBER, byte_size, failure_lines, most_telling

# Of the limit. Output that is too long to show whole is mostly noise, and the full text is one `grep` away.
ABRIDGED_SHARE = 0.4
# Output that only just misses is more often a file being read, and a deep cut would have it read again.
NEAR_MISS = 1.5
SMALLEST_ABRIDGED = 600
HEAD_SHARE, FAILURE_SHARE = 0.25, 0.35
LONGEST_FAILURE = 240
FOLD_KEEPS = 2


@dataclass(frozen=True)
class Excerpt:
    """Lines. With no `tail`, `head` is all of them."""

    head: list[str]
    middle: list[str] = field(default_factory=list)
    tail: list[str] = field(default_factory=list)


def abridge(excerpt: Excerpt, size: int, limit: int, path: str | None) -> str:
    """At most `limit` bytes, unless that leaves no room to say what was cut. `size` is that of the full text."""

    def notice(cut: int) -> str:
        return f"[… {cut:,} of {size:,} bytes cut{f'; full text: {path}' if path else ''}]"

    share = 1 if size <= NEAR_MISS * limit else ABRIDGED_SHARE
    room = max(int(limit * share), min(limit, SMALLEST_ABRIDGED)) - byte_size(f"{notice(size)}\n[…]\n")
    early, late = fold(excerpt.head), fold(excerpt.tail)
    head = take(early if late else early[: (len(early) + 1) // 2], int(room * HEAD_SHARE))
    # A line that was too long to take whole stays, since its other end may be the tail.
    rest = early[len(head) if head == early[: len(head)] else len(head) - 1 :]
    ending = late or rest
    room -= lines_size(head)

    sure_tail = take_last(ending, room - int(room * FAILURE_SHARE / (1 - HEAD_SHARE)))
    between = [*(rest if late else []), *excerpt.middle, *ending[: len(ending) - len(sure_tail)]]
    found = (shorten(line, LONGEST_FAILURE) for line in failure_lines("\n".join(between)))
    failures = most_telling((line for line in found if line not in {*head, *sure_tail}), room - lines_size(sure_tail))
    tail = sure_tail if failures and share < 1 else take_last(ending, room - lines_size(failures))
    failures = [line for line in failures if line not in tail]

    cut = max(0, size - lines_size([*head, *failures, *tail]))
    return "\n".join([*head, notice(cut), *([*failures, "[…]"] if failures else []), *tail])


def fold(lines: list[str]) -> list[str]:
    """Shortens each run of lines that differ only in their numbers. Failures must be the very same to count."""
    folded = []
    shapes = NUMBER.sub("0", "\n".join(lines)).split("\n")
    start = 0
    for shape, members in groupby(shapes if lines else ()):
        run = lines[start : start + len(list(members))]
        start += len(run)
        if len(run) > 2 * FOLD_KEEPS + 1 and (len(set(run)) == 1 or not any(failure_lines(shape))):
            run = [*run[:FOLD_KEEPS], f"[… {len(run) - 2 * FOLD_KEEPS:,} similar lines]", *run[-FOLD_KEEPS:]]
        folded += run
    return folded


def take(lines: Iterable[str], room: int, *, from_end: bool = False) -> list[str]:
    """Whole lines while they fit, and part of the next if much room would otherwise go unused."""
    taken: list[str] = []
    enough = room // 2
    for line in lines:
        if byte_size(line) >= room:
            if room > max(enough, 8):
                taken.append(shorten(line, room - 1, keep_end=from_end))
            break
        taken.append(line)
        room -= byte_size(line) + 1
    return taken


def take_last(lines: list[str], room: int) -> list[str]:
    return take(reversed(lines), room, from_end=True)[::-1]


def shorten(line: str, size: int, *, keep_end: bool = False) -> str:
    if byte_size(line) <= size:
        return line
    data, kept = line.encode(), size - byte_size("…")
    return "…" + data[-kept:].decode(errors="ignore") if keep_end else data[:kept].decode(errors="ignore") + "…"


def lines_size(lines: list[str]) -> int:
    return sum(byte_size(line) + 1 for line in lines)
