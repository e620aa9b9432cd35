"""Finished setups, kept as images.

An image is reused when the base image, the commands and the names of the repo's files are the same, and so is the
content of each file that setup was seen to open. It holds no other file of the repo, and none of its history.
"""

import hashlib
import json
import re
import time
from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from agent.config import SECONDS, home
from agent.records import Record
from agent.runner.provision.inspection import inspect
from agent.runner.provision.inspector import GIT_HEAD
from agent.sandbox import Progress, Sandbox, image_id, remove_image
from agent.sandbox.locks import one_at_a_time

# What unpinned commands install changes, though nothing in the repo does.
SHELF_LIFE = 14 * SECONDS["d"]
CACHED_AS = "cached-as"  # a file in which each image names itself


class CachedSetup(Record):
    image: str
    commands: list[str]
    inputs: list[str]
    created: float


def digest(*values: object) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:32]


def folder() -> Path:
    return home() / "setups"


def read_entries(pattern: str) -> dict[Path, CachedSetup]:
    entries = {}
    for path in folder().glob(pattern):
        try:
            entries[path] = CachedSetup.model_validate_json(path.read_bytes())
        except FileNotFoundError, ValidationError:
            continue  # Another process is writing or removing it, which makes it a miss.
    return entries


def cached_setups() -> list[CachedSetup]:
    """Oldest first."""
    return sorted(read_entries("*.json").values(), key=lambda entry: entry.created)


async def remove_cached_setups(older_than: float = SHELF_LIFE) -> list[CachedSetup]:
    """Removes those of that many seconds or more that no kept sandbox stands on, and returns them."""
    removed = []
    for path, entry in read_entries("*.json").items():
        if time.time() - entry.created >= older_than and await remove_image(entry.image):
            path.unlink(missing_ok=True)
            removed.append(entry)
    return removed


@dataclass(frozen=True)
class SetupCache:
    """The results of one recipe on one list of files."""

    key: str
    commit: str
    files: Mapping[str, tuple[str, str]]
    """The mode and git's id of each path."""

    @classmethod
    def of(cls, recipe: object, commit: str, files: Mapping[str, tuple[str, str]]) -> SetupCache:
        # Asking whether a file exists, or is executable, leaves no trace, so every name and mode counts.
        listing = {path: mode for path, (mode, _) in files.items()}
        return cls(digest(str(home()), recipe, listing), commit, files)

    @property
    def paths(self) -> list[str]:
        return [*self.files, GIT_HEAD]

    def lock(self, progress: Progress) -> AbstractAsyncContextManager[None]:
        """Held while setup runs, so that others wait for its result."""
        news = "Waiting for another run to finish the same setup"
        return one_at_a_time(folder() / f"{self.key}.lock", lambda: progress(news))

    async def find(self) -> str | None:
        for entry in read_entries(f"{self.key}-*.json").values():
            fits = entry.image == self._image(entry.inputs) and time.time() - entry.created < SHELF_LIFE
            if fits and await image_id(entry.image):
                return entry.image
        return None

    async def keep(self, sandbox: Sandbox, commands: list[str], used: list[str]) -> None:
        """Saves the disk, having removed the repo's history and the files that setup did not use."""
        # Asking for a size leaves no trace either, so a file that a command names counts as used.
        words = set(re.findall(r"[\w.+@-]+", " ".join(commands)))
        inputs = sorted({*used, *(path for path in self.files if path.rpartition("/")[2] in words)})
        history = [".git", f"{sandbox.state_dir}/git/store"]
        await inspect(sandbox, "remove", paths=[*history, *set(self.files).difference(inputs)])
        entry = CachedSetup(image=self._image(inputs), commands=commands, inputs=inputs, created=time.time())
        # The entry comes first, so that a crash leaves no image that `agent clean` does not know.
        (folder() / f"{self.key}-{digest(entry.image)}.json").write_text(entry.model_dump_json(), encoding="utf-8")
        await sandbox.write(f"{sandbox.state_dir}/{CACHED_AS}", entry.image.encode())
        await sandbox.snapshot(entry.image)

    def _image(self, inputs: list[str]) -> str:
        # A setup that ran git may depend on anything in the commit or before it.
        versions = {path: self.commit if path == GIT_HEAD else self.files.get(path) for path in inputs}
        return f"longleash-setup:{digest(self.key, versions)}"
