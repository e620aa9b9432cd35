"""All that a child has done, as a chain of commits: enough to watch it from one machine and go on with it on another.

Its files are `events/N` (those from the Nth on, masked as in the store), the child's screenshots and scratchpad,
the ledger of its dealings with `origin`, and `taken`, a count of letters. Checkpoints are its further parents.
"""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import takewhile
from pathlib import Path

from agent import events
from agent.config import home
from agent.runner.ticket import title_of
from agent.store import Store, open_store
from agent.workflow.temporal.remote import DRAFTS, Remote
from agent.workspace.private_repo import Entry

KEEPSAKE = re.compile(r"(screenshots|scratchpad)/\w[\w.-]*")
LEDGER = ("pushed", "offered", "fetched")


class Trail:
    def __init__(self, remote: Remote, child: str) -> None:
        self.tip: str | None = None
        self.taken = 0
        self.ledger: dict[str, bytes] = {}
        self._remote, self._child = remote, child
        self._folder = open_store().folder(child)
        self._entries: Mapping[str, Entry] = {}
        self._keepsakes: set[str] = set()
        self._length = 0

    async def read(self, tip: str | None) -> list[events.Event]:
        """The events that are new since the last reading. New keepsakes are put in the child's folder."""
        if tip is None or tip == self.tip:
            return []
        private, news = self._remote.origin.private, []
        entries = await private.entries(tip)
        changed = {path: entry.id for path, entry in entries.items() if entry != self._entries.get(path)}
        blobs = await private.blobs(changed.values()) if changed else {}
        for path, data in ((path, blobs[name]) for path, name in sorted(changed.items())):
            if path.startswith("events/"):
                rows = (row.split(b" ", 1) for row in data.split(b"\n"))
                news += [self._at_home(events.EVENT_TYPES[k.decode()].model_validate_json(text)) for k, text in rows]
            elif path in LEDGER:
                self.ledger[path] = data
            elif path == "taken":
                self.taken = int(data)
            elif KEEPSAKE.fullmatch(path):
                (self._folder / path).parent.mkdir(parents=True, exist_ok=True)
                (self._folder / path).write_bytes(data)
                self._keepsakes.add(path)
        self.tip, self._entries, self._length = tip, entries, self._length + len(news)
        return news

    async def write(self, news: Sequence[events.Event], taken: int, author: str) -> str:
        """Adds a commit. No two authors ever make the same one."""
        origin = self._remote.origin
        ledger = origin.ledger(self._child)
        pages = {kind: path.read_bytes() for kind in LEDGER if (path := ledger.folder / kind).exists()}
        keepsakes = {path.relative_to(self._folder).as_posix() for path in self._folder.glob("*/*")} - self._keepsakes
        files = {path: (self._folder / path).read_bytes() for path in keepsakes if KEEPSAKE.fullmatch(path)}
        files |= pages | {"taken": b"%d" % taken, "author": author.encode()}
        if news:
            rows = (f"{type(event).__name__} {event.model_dump_json()}" for event in news)
            files[f"events/{self._length:09}"] = "\n".join(rows).encode()
        commits = list(_commits_in(news))
        if pages != self.ledger:
            commits += await origin.private.known([*ledger.offered, *(new for _, new in ledger.pushes if new)])
        self.tip = await self._remote.commit(f"{DRAFTS}{self._child}", files, self.tip, commits)
        self.taken, self.ledger, self._length = taken, pages, self._length + len(news)
        self._keepsakes |= keepsakes
        return self.tip

    def _at_home(self, event: events.Event) -> events.Event:
        """Another machine's event names no file of this one but the child's own, and grants nothing here."""
        match event:
            case events.RunStarted():
                return event.model_copy(update={"origin": os.path.relpath(self._remote.origin.path, home())})
            case events.ToolAnswered() if event.images:
                images = [str(self._folder / "screenshots" / Path(path).name) for path in event.images]
                return event.model_copy(update={"images": images})
            case events.NoteKept() if event.note.file:
                note = event.note.model_copy(update={"file": Path(event.note.file).name})
                return event.model_copy(update={"note": note})
            case events.BaselineTaken():
                return event.model_copy(update={"include": []})
            case events.HostsDecided():
                return event.model_copy(update={"granted": []})
        return event


def _commits_in(news: Sequence[events.Event]) -> Iterator[str]:
    for event in news:
        match event:
            case events.StepClosed():
                yield event.checkpoint.commit
            case events.StepFailed():
                yield event.draft.commit
            case events.Delivered():
                yield event.commit


def common_start(ours: Sequence[events.Event], theirs: Sequence[events.Event]) -> int:
    pairs = zip(ours, theirs, strict=False)
    return sum(1 for _ in takewhile(lambda pair: pair[0].at == pair[1].at, pairs))


def store_copy(store: Store, child: str, event: events.Event) -> None:
    """Stores an event that was stamped and masked elsewhere."""
    if isinstance(event, events.RunStarted):
        store.add_run(child, "run", event.parent, event.repo, title_of(event.ticket))
    store.append(child, event)


def replace_run(store: Store, child: str, recorded: Sequence[events.Event]) -> None:
    """Leaves the child with these events and an empty inbox."""
    with store.transaction():
        store.remove_run(child)
        for event in recorded:
            store_copy(store, child, event)
