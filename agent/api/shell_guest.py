"""Runs inside the sandbox, on the standard library of Python 3.8: a bash on a pty, or on pipes.

One stream carries everything, as lines of a letter and base64. In come `i` (input, or its end if empty) and
`w` (rows and columns). Out go `1` and `2` (output) and `x` (the exit code). A first `w` asks for the pty.
"""

from __future__ import annotations

import base64
import fcntl
import os
import select
import struct
import subprocess
import sys
import termios
import threading
from contextlib import suppress

CHUNK = 65536
LARGEST_PIPE = 1024 * 1024


def frame(kind: bytes, data: bytes) -> bytes:
    return kind + base64.b64encode(data) + b"\n"


def parse(line: bytes) -> tuple[bytes, bytes]:
    return line[:1], base64.b64decode(line[1:])


def send(kind: bytes, data: bytes) -> None:
    sys.stdout.buffer.write(frame(kind, data))
    sys.stdout.buffer.flush()


def resize(terminal: int, size: bytes) -> None:
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", *map(int, size.split()), 0, 0))


def feed(descriptor: int) -> None:
    with suppress(OSError):
        for kind, data in map(parse, sys.stdin.buffer):
            if kind == b"w":
                resize(descriptor, data)
            elif data:
                with open(descriptor, "wb", closefd=False) as keys:
                    keys.write(data)
            else:
                os.close(descriptor)


def pass_on(outputs: dict[int, bytes], wait: float) -> int:
    """Sends what there is to read, and returns how much that was."""
    size = 0
    for descriptor in select.select(list(outputs), [], [], wait)[0]:
        data = b""
        with suppress(OSError):  # A pty ends with an error.
            data = os.read(descriptor, CHUNK)
        if data:
            send(outputs[descriptor], data)
        else:
            del outputs[descriptor]
        size += len(data)
    return size


def start_on_pty(size: bytes) -> tuple[subprocess.Popen[bytes], int, dict[int, bytes]]:
    ours, theirs = os.openpty()
    resize(ours, size)
    bash = subprocess.Popen(
        ["bash", "-i"],
        stdin=theirs,
        stdout=theirs,
        stderr=theirs,
        start_new_session=True,
        preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),  # noqa: PLW1509
    )
    os.close(theirs)
    return bash, ours, {ours: b"1"}


def start_on_pipes() -> tuple[subprocess.Popen[bytes], int, dict[int, bytes]]:
    theirs, ours = os.pipe()
    bash = subprocess.Popen(["bash"], stdin=theirs, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    os.close(theirs)
    assert bash.stdout and bash.stderr
    return bash, ours, {bash.stdout.fileno(): b"1", bash.stderr.fileno(): b"2"}


def main() -> None:
    kind, size = parse(sys.stdin.buffer.readline())
    bash, keys, outputs = start_on_pty(size) if kind == b"w" else start_on_pipes()
    threading.Thread(target=feed, args=(keys,), daemon=True).start()
    while (code := bash.poll()) is None:
        pass_on(outputs, 0.05)
    # A background job may hold the output open for ever, so this takes only what is there.
    room = LARGEST_PIPE
    while room > 0 and (taken := pass_on(outputs, 0)):
        room -= taken
    send(b"x", str(code if code >= 0 else 128 - code).encode())
    # Staying until the channel closes is what lets the sandbox end all that bash left running.
    threading.Event().wait()


if __name__ == "__main__":
    main()
