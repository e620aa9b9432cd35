"""A command's output: all of it in a file, and a bounded excerpt for the host."""

from __future__ import annotations

import io
import os
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from .failures import failure_lines, most_telling

EDGE = 128 * 1024
LARGEST_LOG = 1024 * 1024 * 1024
BLOCK = 256 * 1024
BLOCKS_SCANNED = 32  # at either end
LONGEST_FAILURE = 2000
ROOM_FOR_FAILURES = 16_000


class Log:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.size = 0
        self._start = bytearray()  # serves short output with no read, and on a full disk
        self._file: BinaryIO | None = None

    def open(self) -> None:
        with suppress(OSError):
            if not self._file:
                self.path.parent.mkdir(parents=True, exist_ok=True)
                self._file = open(self.path, "ab", buffering=0)  # noqa: SIM115

    def __del__(self) -> None:
        # Whatever the command left running may write here long after it has ended.
        if self._file:
            self._file.close()

    def write(self, data: bytes) -> None:
        if data and not self.size:
            self.open()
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
    starts = range(EDGE, size - EDGE, BLOCK)
    failures: list[str] = []
    for start in sorted({*starts[:BLOCKS_SCANNED], *starts[-BLOCKS_SCANNED:]}):
        # Blocks overlap, so that a line which straddles two is whole in one.
        block = between(start - LONGEST_FAILURE, min(start + BLOCK, size - EDGE) + LONGEST_FAILURE)
        lines = failure_lines(block[block.find(b"\n") + 1 : max(0, block.rfind(b"\n"))].decode(errors="replace"))
        failures = most_telling([*failures, *(x for x in lines if len(x) <= LONGEST_FAILURE)], ROOM_FOR_FAILURES)
    return [between(0, EDGE), *(line.encode() for line in failures), between(size - EDGE, size)]
