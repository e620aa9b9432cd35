"""Copies the user's HEAD and their uncommitted work into the private repo, writing nothing into theirs."""

import asyncio
import json
import os
from collections.abc import Sequence
from pathlib import Path

from agent.config import home
from agent.errors import GitError, InputError
from agent.records import Baseline
from agent.workspace import untracked
from agent.workspace.git import Git
from agent.workspace.inside.junk import LARGEST_FILE, file_reason
from agent.workspace.paths import joined, shown, some, split
from agent.workspace.private_repo import (
    BASELINE_BRANCH,
    PACK_OBJECTS,
    SUBMODULE,
    Entry,
    Facts,
    PrivateRepo,
    lines,
    parse_differences,
    set_entries,
)
from agent.workspace.user_repo import UserRepo

MOST_UNTRACKED = 100
UNCOMMITTED = "Uncommitted work from before the run\n\nThese changes are the user's own, not the agent's.\n"
FIRST_FILES = "The folder's files before the run\n"


async def take_baseline(private: PrivateRepo, repo: UserRepo, include: Sequence[str]) -> Baseline:
    places = [untracked.locate(repo, name) for name in include]
    git, facts = await read_config(repo)
    await private.create(facts.object_format)
    if not repo.is_git:
        git = git.using(GIT_DIR=private.path, GIT_WORK_TREE=repo.root)
    with private.scratch() as scratch:
        return await Intake(private, git, facts, scratch).run(places)


async def read_config(repo: UserRepo) -> tuple[Git, Facts]:
    """Git for the user's folder, with its filters off: they are programs, and some write into the repo."""
    git = Git(repo.root)
    config = dict(row.partition("\n")[::2] for row in split(await git("config", "--list", "-z")))
    filters = {name.rpartition(".")[0] for name in config if name.startswith("filter.")}
    off = {f"{name}.{part}": "" for name in filters for part in ("clean", "smudge", "process", "required")}
    branch = await git.ask("symbolic-ref", "--quiet", "--short", "HEAD") if repo.is_git else None
    facts = Facts(
        name=shown(config.get("user.name") or "Longleash"),
        email=shown(config.get("user.email") or "longleash@localhost"),
        object_format=config.get("extensions.objectformat", "sha1"),
        head=await git.ask("rev-parse", "--quiet", "--verify", "HEAD^{commit}") if repo.is_git else None,
        branch=shown(branch) if branch else None,
    )
    return git.using(off), facts


class Intake:
    def __init__(self, private: PrivateRepo, git: Git, facts: Facts, scratch: Path) -> None:
        self.private, self.git, self.facts = private, git, facts
        # The user's files, attributes and line endings, with an index and an object store of our own.
        self.staging = git.using(
            {"core.sparseCheckout": "false", "index.sparse": "false", "core.looseCompression": "1"},
            GIT_INDEX_FILE=scratch / "index",
            GIT_OBJECT_DIRECTORY=private.path / "objects",
        )
        self.alternates = ""
        self.entries: dict[str, Entry | None] = {}
        self.from_disk: set[str] = set()
        self.left_out: dict[str, str] = {}
        self.notices: list[str] = []

    async def run(self, places: list[str]) -> Baseline:
        head = self.facts.head
        if head:
            await self.copy_history(head)
            await self.find_changes(head)
        if places or not head:
            git, places = (self.git, places) if head else (self.staging, ["", *places])
            selection = await untracked.select(git, places, home().resolve())
            self.from_disk |= selection.taken
            self.left_out |= selection.left_out
        if head and not self.entries and not self.from_disk:
            commit, index = head, self.git
        else:
            commit, index = await self.commit_work(), self.staging
        outside, _ = await asyncio.gather(untracked.remaining(index, ignored_too=not head), self.publish(commit))

        for reason in sorted(set(self.left_out.values())):
            paths = sorted(path for path, why in self.left_out.items() if why == reason)
            self.notices.append(f"Not taken in ({reason}): {some(paths)}.")
        if len(outside) > MOST_UNTRACKED:
            self.notices.append(f"{len(outside) - MOST_UNTRACKED:,} more untracked files and folders stay out.")
        names = [shown(path) for path in outside[:MOST_UNTRACKED]]
        return Baseline(head=head, commit=commit, untracked=names, notices=self.notices)

    async def find_changes(self, head: str) -> None:
        """Unlike `git status`, these commands never refresh the index."""
        changes, filtered, unmerged = await asyncio.gather(
            self.git("diff-index", "-z", "--no-renames", "--ignore-submodules=dirty", head, "--"),
            self.git("ls-files", "-z", "--", ":(exclude,attr:!filter)", ":(exclude,attr:-filter)"),
            self.git("ls-files", "-z", "--unmerged"),
        )
        needs_filter = set(split(filtered))
        for path, _, new in parse_differences(changes):
            if new and (reason := file_reason(str(self.git.folder / path), False, LARGEST_FILE)):
                self.left_out[path] = reason
            elif new is None or int(new.id, 16):  # The index has the file as it is on disk.
                self.entries[path] = new
            elif new.mode != SUBMODULE and path not in needs_filter:
                self.from_disk.add(path)
        if staged := [entry.id for entry in self.entries.values() if entry and entry.mode != SUBMODULE]:
            await self.copy_objects(staged)
        if needs_filter:
            self.notices.append(
                "Files that need Git LFS or another filter are as git stores them, so their real contents and"
                f" unstaged changes may be missing: {some(sorted(needs_filter))}."
            )
        if conflicted := sorted({row.partition("\t")[2] for row in split(unmerged)}):
            self.notices.append(f"Files with unresolved conflicts come in as they are: {some(conflicted)}.")

    async def copy_history(self, head: str) -> None:
        """A copy of just what HEAD reaches: it outlives the user's `git gc`, and has no stash or other branch."""
        objects, shallow = [
            self.git.folder / await self.git.text("rev-parse", "--git-path", name) for name in ("objects", "shallow")
        ]
        self.alternates = json.dumps(str(objects), ensure_ascii=False)
        # Even reading a sparse index writes trees. From here on they land in our store.
        self.git = self.git.using(
            GIT_OBJECT_DIRECTORY=self.private.path / "objects", GIT_ALTERNATE_OBJECT_DIRECTORIES=self.alternates
        )
        earlier = await self.private.git.ask("rev-parse", "--quiet", "--verify", BASELINE_BRANCH)

        async def copy(cut_at: list[str]) -> bool:
            if cut_at:
                (self.private.path / "shallow").write_bytes(lines(sorted({*cut_at, *self.private.shallow.split()})))
            try:
                pack = await self.copy_objects([head, f"^{earlier}"] if earlier else [head])
            except GitError:
                if not any(objects.glob("pack/*.promisor")):
                    raise
                return False
            if not earlier:
                self.private.note_history(head, pack)
            return True

        if await copy(shallow.read_text().split() if shallow.exists() else []):
            return
        if not await copy([head]):
            raise InputError("This partial clone lacks files of HEAD. Get them with `git sparse-checkout disable`.")
        self.notices.append("This partial clone lacks older files, so the agent sees no history before HEAD.")

    async def copy_objects(self, wanted: list[str]) -> str:
        """Returns the id of the new pack."""
        git = self.private.git.using(GIT_ALTERNATE_OBJECT_DIRECTORIES=self.alternates)
        stem = self.private.path / "objects/pack/pack"
        return await git.text(*PACK_OBJECTS, "--non-empty", str(stem), stdin=lines(wanted))

    async def commit_work(self) -> str:
        head = self.facts.head
        await self.staging("read-tree", head or "--empty")
        await set_entries(self.staging, self.entries, self.facts.object_format)
        paths = joined(sorted(self.from_disk, key=os.fsencode))
        await self.staging("update-index", "--add", "--remove", "--replace", "-z", "--stdin", stdin=paths)
        tree = await self.staging.text("write-tree")
        if head and tree == await self.private.git.text("rev-parse", f"{head}^{{tree}}"):
            return head
        # The same files make the same commit again, so what was built on it stays valid.
        earlier = await self.private.git.ask("log", "-1", "--format=%H %T %P", BASELINE_BRANCH, "--") or ""
        if earlier.split()[1:] == ([tree, head] if head else [tree]):
            return earlier.split()[0]
        parents, message = ([head], UNCOMMITTED) if head else ([], FIRST_FILES)
        return await self.private.commit(tree, parents, message, self.facts.identity)

    async def publish(self, commit: str) -> None:
        oversized, submodules = [], []
        for row in split(await self.private.git("ls-tree", "-r", "-z", "--long", commit)):
            details, _, path = row.partition("\t")
            if details.startswith(SUBMODULE):
                submodules.append(shown(path))
            elif int(details.rpartition(" ")[2]) > LARGEST_FILE:
                oversized.append(shown(path))
                self.left_out[path] = f"larger than {LARGEST_FILE // 1_000_000} MB"
        if submodules:
            self.notices.append(f"Submodules are missing, and no edit in them is delivered: {some(submodules)}.")
        learned = {"commit": commit, "oversized": oversized, "submodules": submodules}
        self.private.facts = self.facts.model_copy(update=learned)
        await self.private.keep(commit)
        await self.private.git("update-ref", f"refs/heads/{BASELINE_BRANCH}", commit)
