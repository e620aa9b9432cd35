"""`agent clean`: removes what ended runs left, or forgets runs altogether. No branch of the user's is touched."""

import shutil
import time
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from filelock import FileLock, Timeout

from agent import events
from agent.api.viewing import WORKFLOW, state_of, status
from agent.config import SECONDS
from agent.errors import AgentError, InputError, RunBusy
from agent.runner.handiwork import visit_file
from agent.runner.ownership import owning
from agent.runner.provision import cached_setups, remove_cached_setups
from agent.runner.provision.cache import SHELF_LIFE
from agent.runner.workbench import PROVISIONAL
from agent.sandbox import discard_sandbox, kept_sandboxes
from agent.store import RunLog, RunRow, open_store
from agent.workflow.state import WorkflowState
lazy from agent.workflow.temporal.remote import list_refs, remove_refs

DEMO_LIFE = 7 * SECONDS["d"]
REFS_REMOVED = "`agent clean` removed this workflow's refs from its remote. A resume sends again what it needs."

Kind = Literal["sandbox", "scratch folder", "remote refs", "demo repo", "cached setup", "lock file", "run"]


@dataclass(frozen=True)
class Leftover:
    kind: Kind
    name: str
    problem: str = ""
    """Why it could not be removed."""


async def clean(*, dry_run: bool = False) -> list[Leftover]:
    """Removes what no run at work or to be resumed needs, and returns it."""
    return [leftover async for leftover in Sweep(dry_run).everything()]


async def forget(run_ids: Sequence[str], *, dry_run: bool = False) -> list[Leftover]:
    """Removes these runs with their children, records and sandboxes. If one is refused, none is removed."""
    sweep = Sweep(dry_run)
    rows = list(dict.fromkeys(map(sweep.store.find, run_ids)))
    for row in rows:
        if row.parent and sweep.row(row.parent):
            raise InputError(f"{row.id} is a child, which its workflow needs. Forget that: agent clean {row.parent}")
    return [leftover async for leftover in sweep.forget(rows)]


class Sweep:
    """It holds a run's lock while it removes anything of that run's, so that a resume cannot start in between."""

    def __init__(self, dry_run: bool) -> None:
        self.store, self.dry_run = open_store(), dry_run

    async def everything(self) -> AsyncIterator[Leftover]:
        # First, since looking at a run makes its lock file.
        locks = list(self._stale_locks())
        sandboxes = await kept_sandboxes()
        owners = {name.removesuffix(PROVISIONAL) for name in sandboxes}
        owners |= {folder.parent.parent.name for folder in self.store.home.glob("runs/*/origin*.git/scratch-*")}
        for run_id in sorted(owners):
            with suppress(RunBusy), self._holding([run_id, *self._parent_of(run_id)]):
                if self._has_ended(run_id):
                    async for leftover in self._remains_of(run_id, sandboxes):
                        yield leftover
        for row in self.store.runs():
            if leftover_refs := await self._remote_refs(row):
                yield leftover_refs
        async for leftover in self._old_demos():
            yield leftover
        old = [entry for entry in cached_setups() if time.time() - entry.created >= SHELF_LIFE]
        for entry in old if self.dry_run or not old else await remove_cached_setups():
            yield Leftover("cached setup", entry.image)
        for path in locks:
            yield Leftover("lock file", str(path))
        if not self.dry_run:
            for path in self._stale_locks():
                path.unlink()

    async def forget(self, rows: Sequence[RunRow]) -> AsyncIterator[Leftover]:
        family = [member for row in rows for member in (*self.store.runs(row.id), row)]
        for row in rows:
            try:
                self._holding([member.id for member in (*self.store.runs(row.id), row)]).close()
            except RunBusy:
                raise RunBusy(f"Run {row.id} is at work. Park it first, with `agent stop {row.id}`.") from None
        sandboxes = await kept_sandboxes()
        for row in rows:
            if refs := await self._remote_refs(row, ended_or_not=True):
                yield refs
        with self._holding([row.id for row in rows]):
            for member in family:
                async for leftover in self._remains_of(member.id, sandboxes):
                    yield leftover
                if not self.dry_run:
                    with suppress(FileNotFoundError):
                        shutil.rmtree(self.store.folder(member.id))
                    self.store.remove_run(member.id)
                yield Leftover("run", member.id)

    def row(self, run_id: str) -> RunRow | None:
        with suppress(InputError):
            if (row := self.store.find(run_id)).id == run_id:
                return row
        return None

    def _parent_of(self, run_id: str) -> list[str]:
        row = self.row(run_id)
        return [row.parent] if row and row.parent else []

    def _holding(self, run_ids: Sequence[str]) -> ExitStack:
        """Raises RunBusy if any of them is at work."""
        with ExitStack() as held:
            for run_id in run_ids:
                held.enter_context(RunLog(self.store, run_id))
            return held.pop_all()

    def _has_ended(self, run_id: str) -> bool:
        """A run that no longer exists has. One with a shell's changes still on its disk has not."""
        if not (row := self.row(run_id)):
            return True
        if row.parent and self.row(row.parent) and self._has_ended(row.parent):
            return True
        waiting = self.store.inbox(run_id) or visit_file(self.store, run_id).exists()
        return not waiting and status(run_id).status in ("done", "failed")

    async def _remains_of(self, run_id: str, sandboxes: Sequence[str]) -> AsyncIterator[Leftover]:
        for name in (name for name in (run_id, run_id + PROVISIONAL) if name in sandboxes):
            problem = ""
            try:
                if not self.dry_run:
                    await discard_sandbox(name)
            except AgentError as error:
                problem = str(error)
            yield Leftover("sandbox", name, problem)
        # A worker keeps the private repo of a workflow that only another machine knows, and may be using it.
        for folder in self.store.folder(run_id).glob("origin*.git/scratch-*") if self.row(run_id) else ():
            yield self._remove_folder("scratch folder", folder)

    async def _remote_refs(self, row: RunRow, *, ended_or_not: bool = False) -> Leftover | None:
        if row.kind != WORKFLOW or not (remote := state_of(row.id).settings.remote):
            return None
        with suppress(RunBusy), owning(self.store, row.id, WorkflowState) as (log, state):
            last = self.store.events_after(row.id, 0)[-1][1]
            removed = isinstance(last, events.Noticed) and last.text == REFS_REMOVED
            if removed or not (ended_or_not or self._has_ended(row.id)):
                return None
            name = f"{row.id} on {remote}"
            try:
                count = len(await list_refs(remote, row.id)) if self.dry_run else await remove_refs(state)
            except AgentError as error:
                return Leftover("remote refs", name, log.mask(str(error)))
            if not self.dry_run:
                # This also spares later sweeps the remote, until the workflow is resumed.
                log.record(events.Noticed(text=REFS_REMOVED))
            return Leftover("remote refs", name) if count else None
        return None

    async def _old_demos(self) -> AsyncIterator[Leftover]:
        """A demo's runs go with its repo, without which they could be neither applied nor continued."""
        for repo in sorted(self.store.home.glob("demos/*/")):
            rows = [row for row in self.store.runs() if Path(row.repo) == repo.resolve()]
            last_use = max(path.lstat().st_mtime for path in (repo, *repo.rglob("*")))
            if time.time() - last_use >= DEMO_LIFE and all(self._has_ended(row.id) for row in rows):
                with suppress(RunBusy):
                    async for leftover in self.forget(rows):
                        yield leftover
                    yield self._remove_folder("demo repo", repo)

    def _stale_locks(self) -> Iterator[Path]:
        """Each is held while the caller has it. A waiter notices that the file it waited for is gone."""
        for path in sorted([*self.store.home.glob("locks/*"), *self.store.home.glob("setups/*.lock")]):
            with suppress(Timeout), FileLock(path, thread_local=False).acquire(timeout=0):
                if self._has_ended(path.name):
                    yield path

    def _remove_folder(self, kind: Kind, folder: Path) -> Leftover:
        try:
            if not self.dry_run:
                shutil.rmtree(folder)
        except OSError as error:
            return Leftover(kind, str(folder), str(error))
        return Leftover(kind, str(folder))
