"""What is asked of a back end, and what it hands back."""

import asyncio
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Literal, Protocol

from agent.config import Backend
from agent.errors import InputError

Progress = Callable[[str], None]
Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]
REPO_DIR = "/workspace"
STATE_DIR = "/longleash"


@dataclass(frozen=True)
class SandboxSpec:
    name: str
    backend: Backend = "auto"
    image: str | None = None  # None is the default image, which is built on first use
    workdir: str | None = None
    memory_mb: int = 4096
    processes: int = 2048

    def __post_init__(self) -> None:
        check_name(self.name)
        if self.workdir is not None:
            path = PurePosixPath(self.workdir)
            if not path.is_absolute() or not path.name or ".." in path.parts or path.is_relative_to(STATE_DIR):
                raise InputError(f"The workdir {self.workdir!r} will not do. Give an absolute path, like {REPO_DIR}.")
            object.__setattr__(self, "workdir", str(path))


def check_name(name: str) -> None:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,199}", name):
        raise InputError(f"{name!r} cannot name a sandbox. Use letters, digits, dots, dashes and underscores.")


class Machine(Protocol):
    """A started guest process with the stream to it, and the disk that it runs on."""

    backend: Backend
    fresh: bool
    repo_dir: str
    state_dir: str
    user: str  # whom the guest should become; "" to stay as it is
    keeper_of_limits: Literal["engine", "guest", "nobody"]
    errors: bytearray  # the end of what the guest wrote to stderr

    async def read(self) -> bytes: ...

    def write(self, data: bytes) -> None: ...

    async def stop(self) -> None: ...

    async def snapshot(self, tag: str) -> bool: ...

    async def discard(self) -> None: ...
