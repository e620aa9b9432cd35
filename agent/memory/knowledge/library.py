"""The knowledge folders of a repo and of the user, read as one library."""

from dataclasses import dataclass
from pathlib import Path

from agent.config import home
from agent.errors import InputError
from agent.files import read_text
from agent.memory.knowledge.entries import NotEntries, Placed, read_entries
from agent.memory.knowledge.words import fold
from agent.memory.links import link_notice
from agent.records import KnowledgeEntry
from agent.workspace.paths import some

SUFFIXES = (".yaml", ".yml")
LARGEST_FOLDER = 10_000_000
MOST_ENTRIES = 20_000
MOVE_IT = 'If the folder holds other things, name another in agent.toml: knowledge = ".agents/knowledge".'


@dataclass(frozen=True)
class Library:
    entries: list[KnowledgeEntry]
    notices: list[str]

    def find(self, key: str) -> KnowledgeEntry:
        for entry in self.entries:
            if fold(entry.key) == fold(key):
                return entry
        raise no_such_entry(key)


def no_such_entry(key: str) -> InputError:
    return InputError(f"No knowledge entry has the key {key!r}. `agent knowledge list` shows the keys.")


class Shelf:
    """One knowledge folder: the repo's, or the user's where `repo` is None."""

    def __init__(self, repo: Path | None, folder: str) -> None:
        self.repo = repo
        self.path = repo / folder if repo else home() / "knowledge"
        self.name = folder.rstrip("/") if repo else str(self.path)
        self.notices: list[str] = []

    def name_of(self, path: Path) -> str:
        return f"{self.name}/{path.name}"

    def refusal(self, path: Path, name: str) -> str | None:
        return link_notice(path, self.repo, name) if self.repo else None

    def read(self) -> dict[str, Placed]:
        """The entries, by their folded keys."""
        found: dict[str, Placed] = {}
        for path in self.files():
            for placed in self.read_file(path):
                first = found.setdefault(fold(placed.entry.key), placed)
                if first is not placed:
                    raise InputError(
                        f"{self.name_of(path)}, line {placed.node.line}: the key {placed.entry.key!r} is repeated "
                        f"from {self.name_of(first.path)}, line {first.node.line}. Rename or remove one."
                    )
            if len(found) > MOST_ENTRIES:
                raise InputError(f"{self.name} holds more than {MOST_ENTRIES:,} entries. Remove some.")
        return found

    def read_file(self, path: Path) -> list[Placed]:
        try:
            return read_entries(read_text(path), path, self.name_of(path))
        except NotEntries as error:
            raise InputError(f"{error} {MOVE_IT}" if self.repo else str(error)) from None

    def files(self) -> list[Path]:
        files, others = [], []
        for path in self.listing():
            if notice := self.refusal(path, self.name_of(path)):
                self.notices.append(notice)
            elif path.suffix.lower() in SUFFIXES and path.is_file():
                files.append(path)
            elif path.stem.lower() != "readme":
                others.append(path.name)
        if others:
            self.notices.append(f"Not read as knowledge, which is {self.name}/*.yaml: {some(others, 3)}.")
        if sum(path.stat().st_size for path in files) > LARGEST_FOLDER:
            raise InputError(f"{self.name} holds more than {LARGEST_FOLDER // 10**6} MB of YAML. {MOVE_IT}")
        return files

    def listing(self) -> list[Path]:
        if notice := self.refusal(self.path, f"The knowledge folder {self.name}"):
            self.notices.append(notice)
            return []
        try:
            return sorted(path for path in self.path.iterdir() if not path.name.startswith("."))
        except FileNotFoundError:
            return []
        except OSError as error:
            self.notices.append(f"The knowledge folder {self.name} was not read: {error.strerror}.")
            return []


def shelves(repo: Path | None, folder: str) -> list[Shelf]:
    """The strongest first."""
    return [Shelf(repo, folder), Shelf(None, folder)] if repo else [Shelf(None, folder)]


def load_knowledge(repo: Path | None, folder: str) -> Library:
    """The repo's entries, then those of the user's that the repo does not override."""
    entries: dict[str, KnowledgeEntry] = {}
    notices = []
    for shelf in shelves(repo, folder):
        for key, placed in shelf.read().items():
            entries.setdefault(key, placed.entry)
        notices += shelf.notices
    return Library(list(entries.values()), notices)
