"""File names between git, which takes any bytes, and records, which take only valid text."""

import os
import re
from collections.abc import Collection, Iterable


def split(output: bytes) -> list[str]:
    return os.fsdecode(output).split("\0")[:-1]


def joined(fields: Iterable[str]) -> bytes:
    return b"".join(os.fsencode(field) + b"\0" for field in fields)


def shown(path: str) -> str:
    """The name as valid text: a byte that is not UTF-8 is spelled like \\xff."""
    return os.fsencode(path).decode(errors="backslashreplace")


def actual(path: str) -> str:
    """The reverse of `shown`."""
    return re.sub(r"\\x([89a-f][0-9a-f])", lambda match: os.fsdecode(bytes.fromhex(match[1])), path)


def some(paths: Iterable[str], most: int = 10) -> str:
    """A list for a message."""
    names = [shown(path) for path in paths]
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def is_under(path: str, places: Collection[str]) -> bool:
    """Whether `path` or a folder above it is among `places`, whose names end in no slash."""
    path = path.rstrip("/")
    while path and path not in places:
        path = path.rpartition("/")[0]
    return bool(path)


def as_pattern(path: str) -> str:
    """The line of a .gitignore that matches this path alone."""
    return "/" + re.sub(r"([\\*?\[ ])", r"\\\1", path).replace("\n", "?")
