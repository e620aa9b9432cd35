"""The pieces of a report. Whatever a command or a path holds, it stays text in them."""

import re
from collections.abc import Sequence

from agent.runner.result import RunResult

MOST_LISTED = 30


def verdict(result: RunResult) -> str:
    if result.status == "done":
        return "Done and verified." if result.verified else "Done, but unverified."
    return f"{result.status.capitalize()}."


def code(text: str) -> str:
    ticks, padding = _more_ticks(text, 1), " " * ("`" in text)
    return ticks + padding + text.replace("\n", " ⏎ ") + padding + ticks


def cell(text: str) -> str:
    return code(text).replace("|", "\\|")


def fenced(text: str) -> str:
    return f"{_more_ticks(text, 3)}\n{text.strip()}\n{_more_ticks(text, 3)}"


def some(names: Sequence[str]) -> str:
    more = f" and {len(names) - MOST_LISTED} more" if len(names) > MOST_LISTED else ""
    return ", ".join(map(code, names[:MOST_LISTED])) + more


def _more_ticks(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])
