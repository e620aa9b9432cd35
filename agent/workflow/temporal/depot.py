"""A worker's copy of one workflow's `origin`, which the children that it runs share, as they would at home."""

import asyncio
import os
import re
import shutil
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from agent.config import SECONDS, Settings, home
from agent.errors import AgentError, InputError
from agent.runner.groundwork import Groundwork
from agent.sandbox import discard_sandbox
from agent.store import open_store
from agent.workflow.temporal.parcels import unpack_ground
from agent.workflow.temporal.policy import ground_for
from agent.workflow.temporal.remote import BRANCHES, Batched, Remote, under
from agent.workflow.temporal.service import Job
from agent.workspace import Origin
from agent.workspace.private_repo import lines

NAME = re.compile(r"\w[\w.-]*")
SHELF_LIFE = SECONDS["d"]


class Depot:
    def __init__(self, job: Job) -> None:
        self.folder = home() / "runs" / job["workflow"]
        self.origin = Origin(self.folder / job["origin"])
        self.remote = Remote(job["remote"], job["workflow"], self.origin)
        self.refresh = Batched(self._refresh)
        self.copies: dict[str, str] = {}
        self.children: set[str] = set()
        self._object_format = job["object_format"]
        self._heads: dict[str, str] | None = None
        self._grounds: dict[str, Groundwork] = {}
        self._unpacking = asyncio.Lock()

    async def ground(self, commit: str, settings: Settings) -> Groundwork:
        async with self._unpacking:
            if commit not in self._grounds:
                unpacked = await unpack_ground(self.origin, commit, self.folder / "skills" / commit)
                self._grounds[commit] = await ground_for(settings, unpacked)
        return self._grounds[commit]

    def forget_pushes(self) -> None:
        """With no child at work here, a branch that the coordinator does not have is left from an earlier pass."""
        self._heads = None

    async def _refresh(self) -> None:
        if not (self.origin.path / "HEAD").exists():
            await self.origin.private.create(self._object_format)
        await self.remote.fetch(["heads/*", *(f"children/{child}/*" for child in self.children)], prune=True)
        local, self.copies = await self.remote.local_refs()
        heads, last = under("heads/", self.copies), local if self._heads is None else self._heads
        # Deletions go first and apart, since a branch and a folder of branches cannot have one name.
        deletions = [f"delete {BRANCHES}{name}" for name in last if name not in heads]
        updates = []
        for name, commit in heads.items() - last.items() - local.items():
            pushed_here = name in local and local[name] != last.get(name)
            if not (pushed_here and await self.origin.is_ancestor(commit, local[name])):
                updates.append(f"update {BRANCHES}{name} {commit}")
        self._heads = heads
        for commands in filter(None, (deletions, updates)):
            await self.origin.private.git("update-ref", "--stdin", stdin=lines(commands))


class Depots:
    def __init__(self) -> None:
        self._depots: dict[tuple[str, str, str], Depot] = {}
        self._child_left = asyncio.Condition()

    @asynccontextmanager
    async def for_child(self, job: Job) -> AsyncIterator[Depot]:
        if not all(map(NAME.fullmatch, (job["workflow"], job["origin"], job["child"]))):
            raise InputError("The task is not one that a Longleash coordinator made.")
        key, child = (job["remote"], job["workflow"], job["origin"]), job["child"]
        async with self._child_left:
            depot = self._depots[key] = self._depots.get(key) or Depot(job)
            # An attempt that Temporal has given up on may still be winding up here.
            await self._child_left.wait_for(lambda: child not in depot.children)
            if not depot.children:
                depot.forget_pushes()
            depot.children.add(child)
        try:
            depot.folder.mkdir(parents=True, exist_ok=True)
            yield depot
        finally:
            depot.children.remove(child)
            os.utime(depot.folder)
            async with self._child_left:
                self._child_left.notify_all()

    async def sweep(self) -> None:
        """Removes the workflows that have sent no child for a day, with the sandboxes of their parked children."""
        store = open_store()
        async with self._child_left:
            busy = {depot.folder for depot in self._depots.values() if depot.children}
            for folder in {origin.parent for origin in store.home.glob("runs/*/*.git")} - busy:
                if time.time() - folder.stat().st_mtime > SHELF_LIFE:
                    self._depots = {key: depot for key, depot in self._depots.items() if depot.folder != folder}
                    for row in store.runs(folder.name):
                        await forget_child(row.id, with_sandbox=True)
                    shutil.rmtree(folder, ignore_errors=True)


async def forget_child(child: str, *, with_sandbox: bool) -> None:
    if with_sandbox:
        with suppress(AgentError):
            await discard_sandbox(child)
    store = open_store()
    store.remove_run(child)
    shutil.rmtree(store.folder(child), ignore_errors=True)
