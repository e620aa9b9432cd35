"""Tells a loop from patience: the same call with the same result again and again, or two in turn."""

import re
from collections.abc import Iterator, Sequence
from enum import Enum, auto
from itertools import islice, takewhile
from typing import NamedTuple

from agent.events import Event, Replied, ToolAnswered

WARN_AT = 3
FAIL_AT = 6
# A call that waits, or looks at a job that is still running, is a poll. In the end that too is a loop.
POLLING_SECONDS = 900
WAITS = re.compile(r"\b(sleep|wait|pgrep)\b")
JOBS_RUNNING = "jobs_running: "
INCIDENTAL = re.compile(r"\d+(\.\d+)? ?(ms|s|seconds)\b|\S*/outputs?/\S+")


class Repetition(Enum):
    NONE = auto()
    WARN = auto()
    FAIL = auto()


class Turn(NamedTuple):
    calls: str
    results: str
    elapsed: float

    def repeats(self, other: Turn) -> bool:
        return self.calls == other.calls and INCIDENTAL.sub("", self.results) == INCIDENTAL.sub("", other.results)

    @property
    def polls(self) -> bool:
        return bool(WAITS.search(self.calls)) or JOBS_RUNNING in self.results


def repetition(events: Sequence[Event]) -> Repetition:
    """Judges the end of a conversation. It says WARN once for each loop."""
    for period in (1, 2):
        pairs = zip(_turns_backwards(events), islice(_turns_backwards(events), period, None), strict=False)
        repeats = list(takewhile(lambda pair: pair[0].repeats(pair[1]), pairs))
        length = len(repeats) + period
        if length < WARN_AT * period:
            continue
        if any(turn.polls for turn, _ in repeats[:period]):
            waited = repeats[0][0].elapsed - repeats[-1][1].elapsed
            return Repetition.FAIL if waited > POLLING_SECONDS else Repetition.NONE
        if length >= FAIL_AT * period:
            return Repetition.FAIL
        return Repetition.WARN if length == WARN_AT * period else Repetition.NONE
    return Repetition.NONE


def _turns_backwards(events: Sequence[Event]) -> Iterator[Turn]:
    results: list[str] = []
    for event in reversed(events):
        if isinstance(event, ToolAnswered):
            results.append(event.text)
        elif isinstance(event, Replied) and event.calls:
            calls = "\n".join(f"{call.name} {call.arguments}" for call in event.calls)
            yield Turn(calls, "\n".join(results), event.elapsed)
            results = []
