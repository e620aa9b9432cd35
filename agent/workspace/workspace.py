"""The repo inside one sandbox."""

import asyncio
import os
import re
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from weakref import WeakKeyDictionary

from agent.errors import GitError
from agent.masking import Masker, spellings
from agent.records import Checkpoint
from agent.workspace.mirror import Mirror, short_name
from agent.workspace.origin import Origin
from agent.workspace.paths import actual, as_pattern, joined, shown, split
from agent.workspace.private_repo import lines
from agent.workspace.survey import Survey
from agent.workspace.tunnel import OnPush, Tunnel
lazy from agent.sandbox import Sandbox

COMMIT_ID = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
# The workspaces of one sandbox share a store of objects, and those of one folder an index.
LOCKS: WeakKeyDictionary[Sandbox, asyncio.Lock] = WeakKeyDictionary()


class Workspace:
    def __init__(
        self,
        sandbox: Sandbox,
        origin: Origin,
        run_id: str,
        secrets: Mapping[str, str],
        *,
        folder: str | None = None,
        on_push: OnPush | None = None,
    ) -> None:
        self.sandbox, self.origin, self.on_push = sandbox, origin, on_push
        self.folder = folder or sandbox.repo_dir
        self.branch = f"agent/{run_id}"
        self.ledger = origin.ledger(run_id)
        self._mask = Masker(secrets)
        self._spellings = sorted({*spellings(value) for value in secrets.values()})
        self._mirror = Mirror(sandbox, origin.private, self.folder)
        self._lock = LOCKS.setdefault(sandbox, asyncio.Lock())
        self._remote = ""
        self.found_at: str | None = None
        """The commit at which the last checkpoint found both HEAD and the files, if it did."""
        self._settled: list[str] = []
        """A checkpoint and the model's heads, between which there is known to be no merge left to record."""

    @property
    def pushed(self) -> dict[str, str]:
        """The branches that this run pushed to the origin, as it last left them."""
        return self.ledger.pushed

    async def connect(self) -> None:
        """For each start of the sandbox: opens the tunnel, and clears stale locks. It changes no files."""
        await self._open_tunnel()
        async with self._lock:
            await self._mirror.prepare()
            await self._mirror.run("reconnect", self._remote)

    async def _open_tunnel(self) -> None:
        if not self._remote:
            tunnel = Tunnel(self.origin.private, self.ledger, self._spellings, self._report_push)
            socket = await self.sandbox.serve(f"git-{short_name(self.branch + self.folder)}", tunnel.serve)
            words = [self.sandbox.python, "-I", "-S", f"{self._mirror.notes}/relay.py", socket]
            self._remote = "ext::" + " ".join(re.sub("([% ])", r"%\1", word) for word in words) + " %s"

    async def restore(self, commit: str, *, files: str | None = None, pristine: bool = False) -> None:
        """Puts HEAD at `commit`, and the files as they are in `files or commit`.

        Ignored files and junk stay. With `pristine` they go too, except for installed dependencies.
        """
        target = files or commit
        async with self._lock:
            survey = await self._check_out(commit, target)
            # A stray .gitignore may have hidden more strays.
            while any(path.endswith(".gitignore") for path in await self._remove_strays(survey, target, pristine)):
                survey = await self._survey(target)

    async def is_at(self, commit: str) -> bool:
        """Whether both HEAD and the files are as in `commit`. Where git cannot tell, they are not."""
        async with self._lock:
            with suppress(GitError):
                survey = await self._survey(commit)
                return survey.heads == [commit] and not survey.differs
        return False

    async def move_in(self, commit: str, *, keep_untracked: bool) -> None:
        """Connects a new disk and checks out. What an image has built here, and git ignores, counts as installed."""
        await self._open_tunnel()
        async with self._lock:
            await self._mirror.bring_in([commit])
            survey = await self._check_out(commit, commit)
            await survey.sort_out(self._mirror, commit)
            await self._mark([*survey.left_out, *survey.new * keep_untracked])
            if not keep_untracked:
                await self._remove_strays(survey, commit, pristine=False)

    @asynccontextmanager
    async def installing(self, commit: str) -> AsyncIterator[None]:
        """The ignored files that appear meanwhile, such as a built extension, count as installed."""
        async with self._lock:
            before = await self._survey(commit)
        yield
        async with self._lock:
            await self._mark([path for path in (await self._survey(commit)).left_out if path not in before.left_out])

    async def mark_installed(self) -> None:
        """What is untracked now stays through every restore, and is in no checkpoint."""
        async with self._lock:
            commit = (await self._mirror.git("rev-parse", "HEAD")).decode().strip()
            survey = await self._survey(commit)
            await survey.sort_out(self._mirror, commit)
            await self._mark([*survey.new, *survey.left_out])

    async def checkpoint(self, parent: str, message: str) -> Checkpoint:
        """Commits the files on top of `parent`, and copies that to the host. HEAD, index and files stay as they are."""
        async with self._lock:
            return await self._mirror.needing([parent], lambda: self._checkpoint(parent, message))

    async def _check_out(self, commit: str, target: str) -> Survey:
        facts = self.origin.private.facts
        config = self._mirror.config(
            {
                "user": {"name": facts.name, "email": facts.email},
                'protocol "ext"': {"allow": "user"},
                'remote "origin"': {"url": self._remote, "fetch": "+refs/heads/*:refs/remotes/origin/*"},
                "push": {"default": "current"},
            }
        )
        arguments = [commit, target, self.branch, facts.commit, config, *map(actual, facts.submodules)]
        env = {"USERS_BRANCH": facts.branch or ""}
        needed = [facts.commit, commit, target]
        output = await self._mirror.needing(needed, lambda: self._mirror.run("check_out", *arguments, env=env))
        return Survey.parse(output, facts.oversized)

    async def _mark(self, paths: list[str]) -> None:
        # Bytecode is no dependency, and may outlive the source that it came from.
        if paths := [path for path in paths if not path.endswith("__pycache__/")]:
            folders = "".join(f"{as_pattern(path)}\n" for path in paths if path.endswith("/"))
            await self._mirror.run("mark_installed", folders, stdin=joined(f"i {path.rstrip('/')}" for path in paths))

    async def _checkpoint(self, parent: str, message: str) -> Checkpoint:
        survey = await self._survey(parent)
        await survey.sort_out(self._mirror, parent)
        await survey.heed_attributes(self._mirror)
        merged = await self._merged_commits(parent, survey.heads)
        unchanged = Checkpoint(commit=parent, left_out=survey.report())
        untouched = not (survey.differs or merged)
        self.found_at = parent if untouched and survey.heads == [parent] else None
        if untouched:
            return unchanged

        commit = await self._commit(survey, [parent, *merged], self._mask(message).replace("\0", ""))
        if self._spellings:
            leaks = split(await self._mirror.python("leaks.py", parent, commit, stdin=joined(self._spellings)))
            if leaks:
                return unchanged.model_copy(update={"leaks": [self._mask(shown(path)) for path in leaks]})
        await self._mirror.take_out(commit, [parent, *merged])
        changes = await self.origin.changes(parent, commit)
        if not changes and not merged:
            return unchanged
        self._settled = [commit, *survey.heads]
        return Checkpoint(commit=commit, changes=changes, left_out=unchanged.left_out)

    async def _survey(self, commit: str) -> Survey:
        facts = self.origin.private.facts
        arguments = ["survey", commit, *map(actual, facts.submodules)]
        survey = Survey.parse(await self._mirror.run(*arguments), facts.oversized)
        if survey.index_is_stale:
            await self._mirror.git("read-tree", "--reset", commit)
            survey = Survey.parse(await self._mirror.run(*arguments), facts.oversized)
        return survey

    async def _commit(self, survey: Survey, parents: list[str], message: str) -> str:
        mirror = self._mirror
        if parents[1:]:
            await mirror.bring_in(parents[1:])
        if survey.deleted:
            await mirror.git("update-index", "--force-remove", "-z", "--stdin", stdin=joined(survey.deleted))
        written = joined([*survey.changed, *survey.new])
        await mirror.git("update-index", "--add", "--remove", "--replace", "-z", "--stdin", stdin=written)
        options = [*("-p", parent) for parent in parents]
        text = message.rstrip().encode(errors="replace") + b"\n"
        output = await mirror.run("commit_index", *options, stdin=text, env=self.origin.private.facts.identity)
        if not COMMIT_ID.fullmatch(commit := os.fsdecode(output).strip()):
            raise GitError("git in the sandbox made no commit.")
        return commit

    async def _merged_commits(self, parent: str, heads: list[str]) -> list[str]:
        """The newest commits of other runs' branches that the model's HEAD has and `parent` lacks."""
        heads = [head for head in heads if COMMIT_ID.fullmatch(head) and head != parent]
        if not heads or [parent, *heads] == self._settled:
            return []
        own = {commit for _, commit in self.ledger.pushes}
        tips = {*(await self.origin.branches()).values(), *self.ledger.offered} - own
        shared = await self.origin.private.git.text("rev-list", "--stdin", stdin=lines([*tips, f"^{parent}"]))
        found = set(shared.split()) - own
        if found:
            found &= set((await self._mirror.run("models_history", parent, *heads)).decode(errors="replace").split())
        if not found:
            self._settled = [parent, *heads]
            return []
        rows = await self.origin.private.git.text("rev-list", "--stdin", "--no-walk", "--parents", stdin=lines(found))
        return sorted(found - {*row.split()[1:] for row in rows.splitlines()})

    async def _remove_strays(self, survey: Survey, commit: str, pristine: bool) -> list[str]:
        survey.changed.clear()
        await survey.sort_out(self._mirror, commit, ignored_too=pristine)
        strays = [path.rstrip("/") for path in (*survey.new, *(survey.leftovers() if pristine else ()))]
        if strays:
            await self._mirror.run("remove", stdin=joined(strays))
        if folders := {folder for path in strays if (folder := path.rpartition("/")[0])}:
            await self._mirror.run("remove_empty_folders", stdin=joined(sorted(folders, reverse=True)))
        return strays

    def _report_push(self, branch: str, commit: str | None) -> object:
        return self.on_push and self.on_push(branch, commit)
