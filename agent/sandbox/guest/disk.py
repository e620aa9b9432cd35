"""What the guest keeps on the sandbox's disk, so that it outlives a restart."""

from __future__ import annotations

import json
import os
import shutil
import stat
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Iterator
from urllib.parse import quote

LARGEST_HIDDEN = 1024 * 1024


def read_file(path: str | Path, limit: int) -> bytes:
    """Refuses pipes and devices, which could block the guest for ever."""
    status = os.stat(path)
    if not stat.S_ISREG(status.st_mode):
        raise OSError("it is a folder" if stat.S_ISDIR(status.st_mode) else "it is not a regular file")
    with open(path, "rb") as file:
        data = file.read(limit + 1) if status.st_size <= limit else b""
    if max(len(data), status.st_size) > limit:
        raise OSError(f"it is larger than {limit:,} bytes")
    return data


def write_file(path: str | Path, data: bytes, mode: int | None = None) -> None:
    """All or nothing, through links, making folders. With no `mode`, a file keeps the one that it has."""
    target = Path(os.path.realpath(path))
    before = target.stat() if target.exists() else None
    if before and not stat.S_ISREG(before.st_mode):
        raise OSError("it is a folder" if target.is_dir() else "it is not a regular file")
    if mode is None:
        mode = stat.S_IMODE(before.st_mode) if before else 0o644
    target.parent.mkdir(parents=True, exist_ok=True)
    descriptor, draft = tempfile.mkstemp(dir=target.parent, prefix=".longleash-")
    try:
        with open(descriptor, "wb") as file:
            file.write(data)
            if before:
                with suppress(OSError):
                    os.fchown(descriptor, before.st_uid, before.st_gid)
            os.fchmod(descriptor, mode)
        os.replace(draft, target)
    except OSError:
        os.unlink(draft)
        raise


class Records:
    """JSON values by name, as a journal: appending a line is several times cheaper than replacing a file."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._values: dict[str, Any] = {}
        with suppress(OSError):
            for line in path.read_bytes().splitlines():
                with suppress(ValueError, TypeError):  # a line that a crash cut short
                    self._values.update(json.loads(line))

    def get(self, name: str) -> Any:
        return self._values.get(name)

    def put(self, name: str, value: object) -> None:
        if self._values.get(name) != value:
            self._values[name] = value
            # On a full disk the model must still be able to run `rm`.
            with suppress(OSError), open(self.path, "a") as journal:
                journal.write("\n" + json.dumps({name: value}))


class Disk:
    def __init__(self, state_dir: str) -> None:
        self.root = Path(state_dir)
        self.logs = self.root / "out"
        self.logs.mkdir(parents=True, exist_ok=True)
        self.calls = Records(self.logs / "calls.jsonl")
        self.shells = Records(self.logs / "shells.jsonl")
        self.ports = Records(self.logs / "ports.jsonl")
        self._last_log = max((int(path.stem) for path in self.logs.glob("*.log") if path.stem.isdigit()), default=0)

    def new_log(self) -> Path:
        self._last_log += 1
        return self.logs / f"{self._last_log}.log"

    def socket_path(self, name: str) -> str:
        return str(self.root / f"{quote(name, safe='')}.sock")

    @contextmanager
    def history_hidden(self) -> Iterator[None]:
        """Commands may have printed secrets, and their records belong to this sandbox alone: no snapshot gets them."""
        small = [path for path in self.logs.iterdir() if path.suffix != ".log" or path.stat().st_size < LARGEST_HIDDEN]
        held = {path: path.read_bytes() for path in small if path.is_file()}
        shutil.rmtree(self.logs)
        try:
            yield
        finally:
            for path, data in held.items():
                write_file(path, data)
