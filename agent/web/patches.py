"""A patch as files of numbered lines."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

MOST_LINES_A_FILE = 1500
MOST_LINES = 6000
LONGEST_LINE = 2000
HUNK = re.compile(r"@@ -(\d+)(?:,\d+)? \+(\d+)")
TELLING_HEADERS = ("Binary files", "rename from", "new mode", "deleted file")


class Line(NamedTuple):
    kind: str
    text: str
    old: int | None = None
    new: int | None = None


@dataclass
class File:
    path: str
    lines: list[Line] = field(default_factory=list)
    added: int = 0
    removed: int = 0
    left_out: int = 0


def files_of(patch: bytes) -> list[File]:
    files, room = [], MOST_LINES
    for part in f"\n{patch.decode(errors='replace')}".split("\ndiff --git ")[1:]:
        names, *rest = part.removesuffix("\n").split("\n")
        lines = _numbered(rest)
        kinds, shown = [line.kind for line in lines], lines[: min(room, MOST_LINES_A_FILE)]
        room -= len(shown)
        files.append(File(_path(names), shown, kinds.count("added"), kinds.count("removed"), len(lines) - len(shown)))
    return files


def _path(names: str) -> str:
    same = re.fullmatch(r'"?a/(.*?)"? "?b/\1"?', names)
    return same[1] if same else names.rpartition(" b/")[2]


def _numbered(texts: list[str]) -> list[Line]:
    lines, old, new, in_hunk = [], 0, 0, False
    for whole in texts:
        text = whole if len(whole) <= LONGEST_LINE else f"{whole[:LONGEST_LINE]}…"
        if hunk := HUNK.match(text):
            old, new, in_hunk = int(hunk[1]), int(hunk[2]), True
            lines.append(Line("hunk", text))
        elif not in_hunk or text.startswith("\\"):
            lines += [Line("hunk", text)] * (in_hunk or text.startswith(TELLING_HEADERS))
        else:
            kind = {"+": "added", "-": "removed"}.get(text[:1], "same")
            lines.append(Line(kind, text, None if kind == "added" else old, None if kind == "removed" else new))
            old, new = old + (kind != "added"), new + (kind != "removed")
    return lines
