"""The user's changes to knowledge. Nothing that a model drives may call these."""

import codecs
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from filelock import FileLock

from agent.config import home
from agent.errors import InputError
from agent.files import read_text
from agent.memory.knowledge.entries import FIELDS, Placed, read_entries, split_names
from agent.memory.knowledge.library import Shelf, no_such_entry, shelves
from agent.memory.knowledge.splices import Value, spelled, with_field, without_entry
from agent.memory.knowledge.words import fold
from agent.records import KnowledgeEntry


def add_entry(
    repo: Path | None, folder: str, key: str, value: str, *, tags: Sequence[str] = (), paths: Sequence[str] = ()
) -> KnowledgeEntry:
    """Writes the entry to a file of its own: in the repo's folder, or in the user's if `repo` is None."""
    shelf = Shelf(repo, folder)
    if shelf.refusal(shelf.path, shelf.name):
        raise InputError(f"The knowledge folder {shelf.name} is not among the repo's own files. Name one that is.")
    if not key.strip():
        raise InputError("An entry needs a key. Give one, such as schema_changes.")
    fields = {"key": key.strip()} | tidied(value, tags, paths)
    text = "".join(f"{name}: {spelled(given, column=0)}\n" for name, given in fields.items() if given)
    with editing():
        if taken := shelf.read().get(fold(key)):
            raise InputError(f"The key {key!r} is taken, at {taken.entry.source}. Edit or remove that entry.")
        path = free_path(shelf.path, key)
        (placed,) = read_entries(text, path, shelf.name_of(path))
        save(path, text)
    return placed.entry


def update_entry(
    repo: Path | None,
    folder: str,
    key: str,
    *,
    value: str | None = None,
    tags: Sequence[str] | None = None,
    paths: Sequence[str] | None = None,
) -> KnowledgeEntry:
    """Changes the given fields of the entry that applies: the repo's if it has one, else the user's."""
    with editing():
        shelf, placed = locate(repo, folder, key)
        name, text = shelf.name_of(placed.path), read_text(placed.path)
        entries = read_entries(text, placed.path, name)
        index = entries.index(placed)
        for field, given in tidied(value, tags, paths).items():
            if given != getattr(entries[index].entry, field):
                wanted = contents(entries)
                wanted[index][field] = given
                text = with_field(text, entries[index].node, field, given)
                entries = reread(text, placed, name, wanted)
        save(placed.path, text)
    return entries[index].entry


def remove_entry(repo: Path | None, folder: str, key: str) -> KnowledgeEntry:
    """Removes the entry that applies, and its file too if nothing else is left in it."""
    with editing():
        shelf, placed = locate(repo, folder, key)
        others = [other for other in shelf.read_file(placed.path) if other != placed]
        text = without_entry(read_text(placed.path), placed.node)
        reread(text, placed, shelf.name_of(placed.path), contents(others))
        if others or "#" in text:
            save(placed.path, text)
        else:
            placed.path.unlink()
    return placed.entry


@contextmanager
def editing() -> Iterator[None]:
    try:
        with FileLock(home() / "knowledge.lock"):
            yield
    except OSError as error:
        raise InputError(f"Cannot write {error.filename or 'knowledge'}: {error.strerror}. Nothing changed.") from None


def tidied(value: str | None, tags: Sequence[str] | None, paths: Sequence[str] | None) -> dict[str, Value]:
    fields: dict[str, Value] = {}
    if value is not None:
        if not value.strip():
            raise InputError("An entry needs a value. Give the text that the agent should read.")
        fields["value"] = value.replace("\r\n", "\n").rstrip()
    lists = {"tags": tags, "paths": paths}
    return fields | {name: split_names(list(given)) for name, given in lists.items() if given is not None}


def locate(repo: Path | None, folder: str, key: str) -> tuple[Shelf, Placed]:
    for shelf in shelves(repo, folder):
        if placed := shelf.read().get(fold(key)):
            return shelf, placed
    raise no_such_entry(key)


def contents(entries: list[Placed]) -> list[dict[str, Value]]:
    return [placed.entry.model_dump(include=set(FIELDS)) for placed in entries]


def reread(text: str, edited: Placed, name: str, wanted: list[dict[str, Value]]) -> list[Placed]:
    """The entries in the new text, which must be just those wanted: an alias can tie one entry to another."""
    try:
        entries = read_entries(text, edited.path, name)
    except InputError as error:
        raise InputError(f"Nothing changed, since the file would be broken: {error}") from None
    if contents(entries) != wanted:
        raise InputError(f"Other entries share text with the one at {edited.entry.source}. Edit the file by hand.")
    return entries


def free_path(folder: Path, key: str) -> Path:
    stem = re.sub(r"[^\w-]+", "-", key.lower()).strip("-")[:50] or "entry"
    paths = (folder / f"{stem}{f'-{number}' if number > 1 else ''}.yaml" for number in count(1))
    return next(path for path in paths if not os.path.lexists(path))


def save(path: Path, text: str) -> None:
    """All or nothing, with the byte order mark, line ends and permissions that the file had."""
    path = path.resolve()
    old = path.read_bytes() if path.exists() else b""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{os.urandom(6).hex()}.draft")
    encoding = "utf-8-sig" if old.startswith(codecs.BOM_UTF8) else "utf-8"
    try:
        with draft.open("x", encoding=encoding, newline="\r\n" if b"\r\n" in old else "\n") as stream:
            stream.write(text)
            stream.flush()
            os.fsync(stream.fileno())
        if old:
            shutil.copymode(path, draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
