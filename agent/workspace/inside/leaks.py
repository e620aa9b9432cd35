"""Prints the paths at which the tree in argv[2] holds a secret that the commit in argv[1] did not.

The secrets' spellings come on stdin. Both lists end each item with a NUL.
"""

from __future__ import annotations

import subprocess
import sys


def unwrapped(data: bytes) -> bytes:
    """`base64` and mail tools wrap their output, so a line break may fall anywhere in a secret."""
    return data.replace(b"\r", b"").replace(b"\n", b"")


def main() -> None:
    spellings = [unwrapped(spelling) for spelling in sys.stdin.buffer.read().split(b"\0")[:-1]]
    store = subprocess.Popen(["git", "cat-file", "--batch"], stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def secrets_at(path: bytes, mode: bytes, blob: bytes) -> set[bytes]:
        if mode in (b"000000", b"160000"):
            return set()
        assert store.stdin and store.stdout
        store.stdin.write(blob + b"\n")
        store.stdin.flush()
        size = int(store.stdout.readline().split()[2])
        text = unwrapped(path + b"\0" + store.stdout.read(size + 1))
        return {spelling for spelling in spellings if spelling in text}

    fields = subprocess.check_output(["git", "diff-tree", "-r", "-z", "--no-renames", *sys.argv[1:]]).split(b"\0")
    for index in range(0, len(fields) - 1, 2):
        old_mode, new_mode, old, new, _ = fields[index][1:].split()
        path = fields[index + 1]
        found = secrets_at(path, new_mode, new)
        if found and found - secrets_at(path, old_mode, old):
            sys.stdout.buffer.write(path + b"\0")
    store.communicate()


if __name__ == "__main__":
    main()
