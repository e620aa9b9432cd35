"""A workflow's calls by phase, and on a line of time."""

import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from agent.workflow.report import CallRow

THINNEST_BAR = 0.8
UNDER_WAY = ("running", "waiting")


@dataclass
class Phase:
    title: str
    detail: str = ""
    expected: int = 0
    statuses: Counter[str] = field(default_factory=Counter)

    @property
    def size(self) -> int:
        return max(self.expected, self.statuses.total())


def phases_of(metadata: Mapping[str, Any], rows: Sequence[CallRow]) -> list[Phase]:
    """Those that the script registered, in whatever shape it gave them, and then those that only its calls name."""
    registered, phases = metadata.get("phases"), {}
    for given in registered if isinstance(registered, list) else []:
        if isinstance(given, dict) and given.get("title"):
            title, count = str(given["title"]), given.get("count")
            phases[title] = Phase(title, str(given.get("detail") or ""), count if isinstance(count, int) else 0)
    for row in rows:
        if row.phase:
            phases.setdefault(row.phase, Phase(row.phase)).statuses[row.status] += 1
    return list(phases.values())


@dataclass(frozen=True)
class Timeline:
    """Of the latest pass, in which a replayed call took no time."""

    start: float
    end: float

    @classmethod
    def of(cls, rows: Sequence[CallRow], *, at_work: bool) -> Timeline:
        times = [moment for row in rows if not row.replayed for moment in (row.began, row.ended) if moment]
        times += [time.time()] * (at_work or not times)
        return cls(min(times), max(times))

    def seconds(self, row: CallRow) -> float | None:
        end = row.ended or (self.end if row.status in UNDER_WAY else None)
        return max(0, end - row.began) if row.began and end else None

    def bar(self, row: CallRow) -> tuple[float, float] | None:
        """Its left edge and its width, in percent."""
        if row.replayed or not row.began:
            return None
        scale = 100 / (self.end - self.start or 1)
        width = max(THINNEST_BAR, (self.seconds(row) or 0) * scale)
        return round(min((row.began - self.start) * scale, 100 - width), 2), round(width, 2)
