"""The bare repo under AGENT_HOME, as a store of commits, trees and files."""

import contextlib
import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from agent.errors import GitError
from agent.records import Record
from agent.workspace.git import Git, Source
from agent.workspace.paths import joined, split

BASELINE_BRANCH = "baseline"
FILE, EXECUTABLE, LINK, SUBMODULE = "100644", "100755", "120000", "160000"
# Deltas that exist are reused. Looking for more would cost more time than it saves between local disks.
PACK_OBJECTS = ("pack-objects", "--revs", "--quiet", "--window=0", "--delta-base-offset", "--compression=1")


class Entry(NamedTuple):
    mode: str
    id: str


class Difference(NamedTuple):
    path: str
    old: Entry | None
    new: Entry | None


class Facts(Record):
    """What the baseline learned about the user's repo. Paths are as `shown` spells them."""

    name: str
    email: str
    object_format: str
    head: str | None = None
    branch: str | None = None
    commit: str = ""
    oversized: list[str] = []
    submodules: list[str] = []

    @property
    def identity(self) -> dict[str, str]:
        parts = {"NAME": self.name, "EMAIL": self.email}
        return {f"GIT_{role}_{part}": value for role in ("AUTHOR", "COMMITTER") for part, value in parts.items()}


class PrivateRepo:
    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self.git = Git(self.path, config={"core.attributesFile": os.devnull}).using(
            GIT_DIR=self.path, GIT_CONFIG_GLOBAL=os.devnull, GIT_CONFIG_NOSYSTEM="1", GIT_LITERAL_PATHSPECS="1"
        )
        self._listed: dict[str, dict[str, Entry]] = {}

    async def create(self, object_format: str) -> None:
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        await self.git.using(GIT_DEFAULT_HASH=object_format)("init", "--quiet", "--bare", "--template=")
        (self.path / "HEAD").write_text(f"ref: refs/heads/{BASELINE_BRANCH}\n")

    @property
    def facts(self) -> Facts:
        try:
            return Facts.model_validate_json((self.path / "facts.json").read_bytes())
        except FileNotFoundError:
            raise GitError(f"The run's private repo, {self.path}, is gone. Start a new run.") from None

    @facts.setter
    def facts(self, facts: Facts) -> None:
        draft = self.path / "facts.new"
        draft.write_bytes(facts.model_dump_json().encode())
        draft.replace(self.path / "facts.json")

    @property
    def shallow(self) -> str:
        """The commits whose parents are missing, one a line."""
        path = self.path / "shallow"
        return path.read_text() if path.exists() else ""

    def note_history(self, head: str, pack_id: str) -> None:
        (self.path / f"history-{head}").write_text(pack_id)

    @property
    def history_pack(self) -> Path | None:
        """The pack that holds all that the user's HEAD reaches and nothing else, if there is one."""
        with contextlib.suppress(FileNotFoundError):
            pack_id = (self.path / f"history-{self.facts.head}").read_text()
            return (self.path / f"objects/pack/pack-{pack_id}.pack").resolve(strict=True)
        return None

    @contextlib.contextmanager
    def scratch(self) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(prefix="scratch-", dir=self.path) as folder:
            yield Path(folder)

    async def entries(self, commit: str) -> Mapping[str, Entry]:
        """Takes an id. The last answer is kept, since a run's start asks about one commit several times."""
        if commit not in self._listed:
            rows = (row.partition("\t") for row in split(await self.git("ls-tree", "-r", "-z", commit)))
            self._listed = {commit: {path: Entry(facts[:6], facts.rpartition(" ")[2]) for facts, _, path in rows}}
        return self._listed[commit]

    async def differences(self, old: str, new: str) -> list[Difference]:
        return parse_differences(await self.git("diff-tree", "-r", "-z", "--no-renames", old, new))

    async def blobs(self, ids: Iterable[str]) -> dict[str, bytes]:
        output = await self.git("cat-file", "--batch", stdin=lines(set(ids)))
        found, start = {}, 0
        while start < len(output):
            body = output.index(b"\n", start) + 1
            name, _, size = output[start:body].decode().split()
            found[name] = output[body : body + int(size)]
            start = body + int(size) + 1
        return found

    async def known(self, ids: Iterable[str]) -> list[str]:
        """Those of the commits that are here."""
        if not (asked := lines(ids)):
            return []
        rows = await self.git.text("cat-file", "--batch-check=%(objectname) %(objecttype)", stdin=asked)
        return [row.split()[0] for row in rows.splitlines() if row.endswith(" commit")]

    async def tree_with(self, base: str | None, entries: Mapping[str, Entry | None]) -> str:
        """The tree of `base` with some paths set or removed."""
        with self.scratch() as folder:
            git = self.git.using(GIT_INDEX_FILE=folder / "index")
            await git("read-tree", base or "--empty")
            await set_entries(git, entries, self.facts.object_format)
            return await git.text("write-tree")

    async def commit(self, tree: str, parents: Sequence[str], message: str, author: Mapping[str, str]) -> str:
        options = [*("-p", parent) for parent in parents]
        commit = await self.git.using(None, **author).text("commit-tree", tree, *options, stdin=os.fsencode(message))
        await self.keep(commit)
        return commit

    async def keep(self, commit: str) -> None:
        """A hidden ref that is named after its commit can never be overwritten."""
        await self.git.using({"core.fsync": "committed"})("update-ref", f"refs/kept/{commit}", commit)

    def pack(self, commit: str, without: Iterable[str]) -> contextlib.AbstractAsyncContextManager[Source]:
        """The objects that a repo with the commits `without` lacks to have `commit`."""
        return self.git.produce(*PACK_OBJECTS, "--stdout", stdin=lines([commit, *(f"^{known}" for known in without)]))

    async def merge(self, base: bytes, ours: bytes, theirs: bytes) -> bytes | None:
        """Both sides' changes to one file, or None if they conflict."""
        if base == ours:
            return theirs
        if theirs in (base, ours):
            return ours
        with self.scratch() as folder:
            sides = {folder / "ours": ours, folder / "base": base, folder / "theirs": theirs}
            for path, content in sides.items():
                path.write_bytes(content)
            merged = await self.git.ask("merge-file", "--quiet", *map(str, sides))
            return None if merged is None else (folder / "ours").read_bytes()


async def set_entries(git: Git, entries: Mapping[str, Entry | None], object_format: str) -> None:
    removal = Entry("0", "0" * (64 if object_format == "sha256" else 40))
    rows = (f"{' '.join(entry or removal)}\t{path}" for path, entry in entries.items())
    await git("update-index", "-z", "--index-info", stdin=joined(rows))


def parse_differences(raw: bytes) -> list[Difference]:
    def entry(mode: str, name: str) -> Entry | None:
        return Entry(mode, name) if int(mode) else None

    fields = split(raw)
    rows = ((facts[1:].split(), path) for facts, path in zip(fields[::2], fields[1::2], strict=True))
    return [Difference(path, entry(facts[0], facts[2]), entry(facts[1], facts[3])) for facts, path in rows]


def lines(items: Iterable[str]) -> bytes:
    return os.fsencode("".join(f"{item}\n" for item in items))
