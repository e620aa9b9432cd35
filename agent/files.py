"""Reading the files that people write: tickets, plans, settings and knowledge."""

import os
import re
from pathlib import Path
from typing import BinaryIO

from agent.errors import InputError

LARGEST_FILE = 2_000_000


def read_text(path: Path, limit: int = LARGEST_FILE) -> str:
    try:
        with path.open("rb") as stream:
            return read_stream(stream, str(path), limit)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def read_stream(stream: BinaryIO, name: str, limit: int = LARGEST_FILE) -> str:
    data = stream.read(limit + 1)
    if len(data) > limit:
        raise InputError(f"{name} is larger than {limit // 1000:,} kB. Shorten it.")
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{name}, line {line}, is not UTF-8 text. Save it as UTF-8.") from None
    if "\0" in text:
        raise InputError(f"{name} holds NUL bytes, so it is not UTF-8 text. Save it as UTF-8.")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def with_its_line(problem: str, text: str) -> str:
    """A parser's complaint, and the line that it names with anything invisible spelled out."""
    lines, named = text.split("\n"), re.search(r"\bline (\d+)", problem)
    return (
        f"{problem}, which reads {lines[int(named[1]) - 1][:80]!r}"
        if named and int(named[1]) <= len(lines)
        else problem
    )


def stays_inside(path: Path, folder: Path) -> bool:
    """Whether `path`, with its links followed, is in `folder`."""
    return Path(os.path.realpath(path)).is_relative_to(os.path.realpath(folder))
