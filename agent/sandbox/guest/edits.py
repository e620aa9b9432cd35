"""The `edit` tool. It changes the bytes that were asked for and no others, or nothing, and then says why."""

from __future__ import annotations

import difflib
import os
import re

from .disk import read_file, write_file

LARGEST_FILE = 50_000_000
MOST_SHOWN = 12
LONGEST_SHOWN = 500
MOST_COMPARED = 20_000


class Refused(Exception):
    pass


def edit(folder: str, path: str, new: str, old: str | None) -> str:
    try:
        if not path or path.endswith("/"):
            raise Refused("give the path of a file")
        target = os.path.join(folder, os.path.expanduser(path))
        if not old:
            return write_whole(target, path, new, overwrite=old is None)
        changed, line = replace(read_file(target, LARGEST_FILE).decode("utf-8", "surrogateescape"), old, new)
        write_file(target, changed.encode("utf-8", "surrogateescape"))
    except FileNotFoundError:
        return f"No change: {target} does not exist. To create it, leave out `old`."
    except (OSError, ValueError, Refused) as error:
        return f"No change to {path}: {getattr(error, 'strerror', None) or error}"
    return f"Edited {path} at line {line}."


def write_whole(target: str, path: str, text: str, *, overwrite: bool) -> str:
    existed = os.path.exists(target)
    if existed and not overwrite and os.path.getsize(target):
        raise Refused("`old` is empty. Give the text to replace, or leave `old` out to overwrite the file.")
    write_file(target, text.encode("utf-8", "surrogateescape"))
    return f"{'Overwrote' if existed else 'Created'} {path}."


def replace(original: str, old: str, new: str) -> tuple[str, int]:
    """The new text and the line where it first differs. LF in `old` and `new` stands for the file's own line ending."""
    if old == new:
        raise Refused("`old` and `new` are the same.")
    text, plain_old, plain_new = (part.replace("\r\n", "\n") for part in (original, old, new))
    start = text.find(plain_old)
    if start < 0:
        raise Refused(explain_missing(text, plain_old))
    if text.find(plain_old, start + 1) >= 0:
        raise Refused(explain_repeated(text, plain_old))
    if plain_old == plain_new:
        raise Refused("`old` and `new` differ only in line endings. Change those with the shell.")

    # What the two share at either end is left alone, with whatever line endings it has.
    before = shared_start(plain_old, plain_new)
    after = shared_start(plain_old[before:][::-1], plain_new[before:][::-1])
    first, last = (offset_in(original, offset) for offset in (start + before, start + len(plain_old) - after))
    inserted = plain_new[before : len(plain_new) - after].replace("\n", line_ending(original, first))
    return original[:first] + inserted + original[last:], text.count("\n", 0, start + before) + 1


def shared_start(one: str, other: str) -> int:
    return next((index for index, (a, b) in enumerate(zip(one, other)) if a != b), min(len(one), len(other)))


def offset_in(original: str, offset: int) -> int:
    """Where `offset`, counted with LF line endings, falls in the original."""
    for match in re.finditer("\r\n", original):
        if match.start() >= offset:
            break
        offset += 1
    return offset


def line_ending(text: str, offset: int) -> str:
    end = text.find("\n", offset)
    end = text.rfind("\n") if end < 0 else end
    return "\r\n" if end > 0 and text[end - 1] == "\r" else "\n"


def explain_repeated(text: str, old: str) -> str:
    numbers: list[int] = []
    start = text.find(old)
    while start >= 0 and len(numbers) <= MOST_SHOWN:
        numbers.append(text.count("\n", 0, start))
        start = text.find(old, start + 1)
    count = len(numbers) if len(numbers) <= MOST_SHOWN else f"over {MOST_SHOWN}"
    shown = numbered(text.split("\n"), sorted(set(numbers[:MOST_SHOWN])))
    return f"`old` is found {count} times. Add neighbouring lines so that it matches once.\n{shown}"


def explain_missing(text: str, old: str) -> str:
    lines, wanted = text.split("\n"), old.strip("\n").split("\n")
    squeezed, squeezed_wanted = (["".join(line.split()) for line in part] for part in (lines, wanted))
    haystack, needle = "\n".join(squeezed), "\n".join(squeezed_wanted)
    if needle.strip() and needle in haystack:
        start = haystack.count("\n", 0, haystack.index(needle))
        tabs = "\t" in "".join(lines[start : start + len(wanted)])
        hint = f" (the file has {'tabs' if tabs else 'spaces'})" if tabs != ("\t" in old) else ""
        reason = f"`old` is not found: its whitespace differs{hint}."
    elif (nearest := nearest_start(squeezed, squeezed_wanted)) is not None:
        start, reason = nearest, "`old` is not found."
    else:
        return "`old` is not found, nor anything like it. Read the file again."
    # In a long `old`, the lines worth showing are those around the first difference.
    same = next((index for index, line in enumerate(wanted) if lines[start + index : start + index + 1] != [line]), 0)
    first = start + max(0, same - MOST_SHOWN // 2)
    last = min(first + MOST_SHOWN, start + len(wanted), len(lines))
    return f"{reason} Nearest lines:\n{numbered(lines, list(range(first, last)))}"


def nearest_start(lines: list[str], wanted: list[str]) -> int | None:
    """Each line that matches exactly votes for a start. With no votes, the longest line is matched loosely."""
    places: dict[str, list[int]] = {}
    for number, line in enumerate(lines):
        places.setdefault(line, []).append(number)
    votes: dict[int, int] = {}
    for index, line in enumerate(wanted):
        for number in places.get(line, [])[:100] if line else ():
            votes[max(0, number - index)] = votes.get(max(0, number - index), 0) + len(line)
    if votes:
        return max(votes, key=votes.__getitem__)
    longest = max(wanted, key=len)
    candidates = [line for line in places if 0 < len(line) <= LONGEST_SHOWN][:MOST_COMPARED]
    close = difflib.get_close_matches(longest[:LONGEST_SHOWN], candidates, n=1, cutoff=0.6)
    return max(0, places[close[0]][0] - wanted.index(longest)) if close else None


def numbered(lines: list[str], numbers: list[int]) -> str:
    # A long line is left out whole: cutting it here, before the host masks it, could cut a secret in two.
    return "\n".join(
        f"{number + 1}:{lines[number] if len(lines[number]) <= LONGEST_SHOWN else ' [a long line]'}"
        for number in numbers
    )
