"""Every query that the product makes."""

import sqlite3
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock
from sqlite_utils import Database

from agent.config import home
from agent.errors import InputError, StoreError
from agent.events import EVENT_TYPES, Event
from agent.store.migrations import migrations

BUSY_MILLISECONDS = 60_000


class RunRow(NamedTuple):
    id: str
    kind: str
    parent: str | None
    repo: str
    title: str
    created: float
    result: str | None
    """The result as JSON while the run is halted, so that a listing need not read its events."""


def open_store() -> Store:
    """The store under AGENT_HOME. A connection belongs to one thread, so each gets its own."""
    return _open(home(), threading.get_ident())


@lru_cache(maxsize=64)
def _open(folder: Path, _thread: int) -> Store:
    return Store(folder)


class Store:
    def __init__(self, folder: Path) -> None:
        self.home = folder
        with self._explained():
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._db = Database(folder / "store.db", execute_plugins=False)
            self._db.execute(f"PRAGMA busy_timeout = {BUSY_MILLISECONDS}")
            # With WAL this loses nothing to a killed process, and only the last moments to a power cut.
            self._db.execute("PRAGMA synchronous = NORMAL")
            self._migrate()

    def _migrate(self) -> None:
        with FileLock(self.home / "store.lock"):
            pending = migrations.pending(self._db)
            if len(migrations.applied(self._db)) + len(pending) > len(migrations._migrations):
                raise StoreError(f"The store in {self.home} was written by a newer Longleash. Upgrade this one.")
            if pending:
                self._db.enable_wal()
                migrations.apply(self._db)

    def folder(self, run_id: str) -> Path:
        """Where a run keeps its private repo, its screenshots and its scratchpad's files."""
        return self.home / "runs" / run_id

    def add_run(self, run_id: str, kind: str, parent: str | None, repo: str, title: str) -> None:
        self._run("INSERT INTO runs VALUES (?, ?, ?, ?, ?, ?, NULL)", run_id, kind, parent, repo, title, time.time())

    def set_result(self, run_id: str, result: str | None) -> None:
        self._run("UPDATE runs SET result = ? WHERE id = ?", result, run_id)

    def set_kind(self, run_id: str, kind: str) -> None:
        self._run("UPDATE runs SET kind = ? WHERE id = ?", kind, run_id)

    def remove_run(self, run_id: str) -> None:
        with self.transaction():
            for table, column in (("events", "run"), ("inbox", "run"), ("runs", "id")):
                self._run(f"DELETE FROM {table} WHERE {column} = ?", run_id)

    def runs(self, parent: str | None = None) -> list[RunRow]:
        """Newest first. With no parent, the runs that are nobody's children."""
        return [RunRow(*row) for row in self._run("SELECT * FROM runs WHERE parent IS ? ORDER BY created DESC", parent)]

    def find(self, name: str) -> RunRow:
        """The run with this id, or the only one whose id starts so. Its branch's name will do too."""
        name = name.strip().removeprefix("agent/").encode(errors="replace").decode()
        rows = self._run("SELECT * FROM runs WHERE id >= ? AND id < ? ORDER BY id LIMIT 2", name, name + "\U0010ffff")
        if not name or not rows:
            raise InputError(f"There is no run {name!r}. `agent list` shows the runs.")
        if len(rows) > 1 and rows[0][0] != name:
            raise InputError(f"More than one run starts with {name!r}. Give more of its id.")
        return RunRow(*rows[0])

    def append(self, run_id: str, event: Event) -> None:
        self._run(
            "INSERT INTO events (run, type, conversation, data) VALUES (?, ?, ?, ?)",
            run_id,
            type(event).__name__,
            getattr(event, "conversation", None),
            event.model_dump_json(),
        )

    def events(self, run_id: str) -> list[Event]:
        return [event for _, event in self.events_after(run_id, 0)]

    def events_after(self, run_id: str, position: int, without: Sequence[type[Event]] = ()) -> list[tuple[int, Event]]:
        """Each event with its position, from which a reader can go on later."""
        skipped = [kind.__name__ for kind in without]
        query = f"SELECT id, type, data FROM events WHERE run = ? AND id > ? AND type NOT IN ({_marks(skipped)})"
        return _decoded(self._run(f"{query} ORDER BY id", run_id, position, *skipped))

    def conversations(self, run_id: str, ids: Sequence[int]) -> list[Event]:
        query = f"SELECT id, type, data FROM events WHERE run = ? AND conversation IN ({_marks(ids)})"
        return [event for _, event in _decoded(self._run(f"{query} ORDER BY conversation, id", run_id, *ids))]

    def family_events(self, run_id: str, kind: type[Event]) -> list[Event]:
        """Those of one kind, from a workflow and all its children."""
        family = "SELECT id FROM runs WHERE ? IN (id, parent)"
        rows = self._run(
            f"SELECT id, type, data FROM events WHERE run IN ({family}) AND type = ?", run_id, kind.__name__
        )
        return [event for _, event in _decoded(rows)]

    def post(self, run_id: str, request: Event) -> None:
        """Leaves a request for the run's owner, present or future."""
        data = request.model_dump_json()
        self._run("INSERT INTO inbox (run, type, data) VALUES (?, ?, ?)", run_id, type(request).__name__, data)

    def inbox(self, run_id: str) -> list[tuple[int, Event]]:
        return _decoded(self._run("SELECT id, type, data FROM inbox WHERE run = ? ORDER BY id", run_id))

    def unpost(self, request_id: int) -> None:
        self._run("DELETE FROM inbox WHERE id = ?", request_id)

    def add_reasoning_trial(self, model: str, control: bool, outcome: str, detail: str) -> None:
        self._run(
            "INSERT INTO reasoning_trials VALUES (NULL, ?, ?, ?, ?, ?)", time.time(), model, control, outcome, detail
        )

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All of the writes inside or none. Start with a write and never await inside: the connection is shared."""
        with self._explained(), self._db.atomic():
            yield

    def _run(self, query: str, *parameters: object) -> list[Any]:
        with self._explained():
            return self._db.execute(query, parameters).fetchall()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.DatabaseError, OSError) as error:
            raise StoreError(
                f"Cannot use the store in {self.home}: {error}. Check that its disk has room and can be written to; "
                "what was recorded stands."
            ) from error


def _marks(values: Sequence[object]) -> str:
    return ", ".join("?" * len(values))


def _decoded(rows: Iterable[tuple[int, str, str]]) -> list[tuple[int, Event]]:
    return [(position, EVENT_TYPES[kind].model_validate_json(data)) for position, kind, data in rows]
