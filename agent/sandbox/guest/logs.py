"""A command's output: all of it in a file, and a bounded excerpt for the host."""

from __future__ import annotations

import io
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

EDGE = 128 * 1024
LARGEST_LOG = 1024 * 1024 * 1024
SCANNED = 4 * 1024 * 1024
MOST_FAILURES = 100
LONGEST_FAILURE = 2000
# Matched against lowered text with a newline in front: a pattern of plain words is far quicker than one with flags.
FAILURE = r"error|fail|fatal|panic|exception|traceback|assert|denied|not ok|not found|segmentation|\ne  "
FAILURE_BYTES = re.compile(FAILURE.encode())


class Log:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.size = 0
        self._start = bytearray()  # serves short output with no read, and on a full disk
        self._file: BinaryIO | None = None
        with suppress(OSError):
            self._file = open(path, "ab", buffering=0)  # noqa: SIM115

    def __del__(self) -> None:
        # Whatever the command left running may write here long after it has ended.
        if self._file:
            self._file.close()

    def write(self, data: bytes) -> None:
        self.size += len(data)
        self._start += data[: 2 * EDGE - len(self._start)]
        with suppress(OSError):
            if self._file and self._file.write(data) and self._file.tell() > LARGEST_LOG:
                self._file.truncate(LARGEST_LOG // 2)
                self._file.write(b"\n[output dropped here: the log reached its limit]\n" + data)

    def excerpt(self) -> list[bytes]:
        if self.size == len(self._start):
            return [bytes(self._start)]
        parts = read_excerpt(self.path)
        return parts if len(parts) > 1 else [bytes(self._start), b""]


def read_excerpt(path: Path) -> list[bytes]:
    try:
        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
            return excerpt(file)
    except OSError:
        return [b""]


def excerpt(file: BinaryIO) -> list[bytes]:
    """The whole, or else the head, some failure lines and the tail. The host cuts further, once it has masked them."""
    size = file.seek(0, io.SEEK_END)

    def between(start: int, end: int) -> bytes:
        file.seek(start)
        return file.read(max(0, end - start))

    if size <= 2 * EDGE:
        return [between(0, size)]
    # The scan overlaps the head and the tail, so that a line which straddles a cut is found too.
    first, last = EDGE - LONGEST_FAILURE, size - EDGE + LONGEST_FAILURE
    early_end = min(first + SCANNED, last)
    failures = failure_lines(between(first, early_end)) + failure_lines(between(max(early_end, last - SCANNED), last))
    return [between(0, EDGE), *failures, between(size - EDGE, size)]


def failure_lines(data: bytes) -> list[bytes]:
    lowered, position = data.lower(), 0
    found: list[bytes] = []
    while len(found) < MOST_FAILURES and (match := FAILURE_BYTES.search(lowered, position)):
        start = data.rfind(b"\n", 0, match.end()) + 1
        position = data.find(b"\n", match.end())
        if position < 0:
            break
        if start and position - start <= LONGEST_FAILURE:
            found.append(data[start:position])
    return found
