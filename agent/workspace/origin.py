"""The private repo as the rest of the product sees it."""

from collections.abc import Sequence
from pathlib import Path

from agent.errors import InputError
from agent.records import Baseline, FileChange
from agent.workspace.apply import apply
from agent.workspace.baseline import take_baseline
from agent.workspace.delivery import deliver, list_branches
from agent.workspace.paths import actual, is_under, shown, split
from agent.workspace.private_repo import BASELINE_BRANCH, SUBMODULE, PrivateRepo
from agent.workspace.replay import without_uncommitted
from agent.workspace.tunnel import Ledger
from agent.workspace.user_repo import UserRepo


class Origin:
    """A bare repo under AGENT_HOME, which the agents of one workflow share. Paths are from the repo's root."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.private = PrivateRepo(path)
        self._git = self.private.git

    async def take_baseline(self, repo: UserRepo, include: Sequence[str] = ()) -> Baseline:
        """Creates the repo. A later call takes the user's files afresh, so it lists every include again."""
        return await take_baseline(self.private, repo, include)

    async def files(self, commit: str) -> list[str]:
        return [shown(path) for path, entry in (await self.private.entries(commit)).items() if entry.mode != SUBMODULE]

    async def read(self, commit: str, paths: Sequence[str]) -> dict[str, bytes]:
        """Those of the files that exist. A link reads as its target's name."""
        entries = await self.private.entries(commit) if paths else {}
        ids = {path: entry.id for path in paths if (entry := entries.get(actual(path))) and entry.mode != SUBMODULE}
        blobs = await self.private.blobs(ids.values()) if ids else {}
        return {path: blobs[name] for path, name in ids.items()}

    async def changes(self, old: str, new: str) -> list[FileChange]:
        if old == new:
            return []
        fields = split(await self._git("diff-tree", "-r", "-z", "--no-renames", "--raw", "--numstat", old, new))
        count = len(fields) // 3  # Two fields a file for --raw, and then one for --numstat.
        changes = []
        for raw, numbers in zip(fields[: 2 * count : 2], fields[2 * count :], strict=True):
            added, removed, path = numbers.split("\t", 2)
            changes.append(
                FileChange(
                    path=shown(path),
                    kind="added" if raw.endswith("A") else "deleted" if raw.endswith("D") else "changed",
                    added=int(added.replace("-", "0")),
                    removed=int(removed.replace("-", "0")),
                )
            )
        return changes

    async def diff(self, old: str, new: str, paths: Sequence[str] = (), *, binary: bool = False) -> bytes:
        """A patch. With `binary` it also holds binary files, as `git apply` needs."""
        options = ["--patch", "--find-renames", *(["--binary"] if binary else [])]
        git = self._git.using({"core.quotePath": "false"})
        return await git("diff-tree", "-r", *options, old, new, "--", *map(actual, paths))

    async def mix(self, base: str, other: str, paths: Sequence[str]) -> str:
        """A commit: `base`, with those files or folders as `other` has or lacks them."""
        places = {actual(path).rstrip("/") for path in paths}
        entries = {path: new for path, _, new in await self.private.differences(base, other) if is_under(path, places)}
        if not entries:
            return base
        tree = await self.private.tree_with(base, entries)
        return await self.private.commit(tree, [base], f"Take files from {other}\n", self.private.facts.identity)

    async def deliver(self, repo: UserRepo, commit: str, branch: str, *, replacing: str | None = None) -> str | None:
        """Returns the name of the branch that is now at `commit`, or None for a plain folder.

        `branch` moves only if it is absent, or stands at `replacing` and is not checked out.
        Otherwise the commit gets a free name, such as `branch-2`.
        """
        return await deliver(self.private, repo, commit, branch, replacing) if repo.is_git else None

    async def apply(self, repo: UserRepo, old: str, new: str) -> list[FileChange]:
        await apply(self.private, repo.root.resolve(), old, new)
        return await self.changes(old, new)

    async def without_uncommitted(self, baseline: Baseline, head: str) -> str:
        return await without_uncommitted(self.private, baseline, head)

    async def branches(self) -> dict[str, str]:
        """The branches that agents share, which the baseline is not one of."""
        return {name: commit for name, commit in (await list_branches(self._git)).items() if name != BASELINE_BRANCH}

    async def set_branch(self, name: str, commit: str | None) -> None:
        """None deletes the branch. Its commits stay, so it can be set again."""
        ref = f"refs/heads/{name}"
        if name == BASELINE_BRANCH or await self._git.ask("check-ref-format", ref) is None:
            raise InputError(f"{name!r} cannot be the name of a branch. Choose another.")
        await self._git("update-ref", *([ref, commit] if commit else ["-d", ref]))

    async def resolve(self, name: str) -> str | None:
        """The commit that a branch, `origin/branch` or a commit's id stands for."""
        for spelling in (f"refs/heads/{name}", f"refs/heads/{name.removeprefix('origin/')}", name):
            if name.isprintable() and (found := await self.private.known([f"{spelling}^{{commit}}"])):
                return found[0]
        return None

    async def is_ancestor(self, ancestor: str, descendant: str) -> bool:
        """A commit counts as its own ancestor."""
        return await self._git.ask("merge-base", "--is-ancestor", ancestor, descendant) is not None

    def ledger(self, run_id: str) -> Ledger:
        """What that run has pushed and fetched, in this process or an earlier one."""
        return Ledger(self.path.absolute() / "ledgers" / run_id)
