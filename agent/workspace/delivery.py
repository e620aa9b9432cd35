"""Puts a commit into the user's repo as a branch. Nothing else there changes."""

import itertools

from agent.errors import GitError, InputError
from agent.workspace.git import Git
from agent.workspace.private_repo import PrivateRepo
from agent.workspace.user_repo import UserRepo


async def deliver(private: PrivateRepo, repo: UserRepo, commit: str, branch: str, replacing: str | None) -> str:
    git = Git(repo.root)
    if await git.ask("rev-parse", "--show-cdup") != "":
        raise InputError(f"{repo.root} is no longer a git checkout. Put it back, and resume the run.")
    if branch.startswith("-") or await git.ask("check-ref-format", f"refs/heads/{branch}") is None:
        raise InputError(f"{branch!r} cannot be the name of a branch. Choose another.")
    await copy_objects(private, git, commit)
    while True:
        branches = await list_branches(git)
        name = choose_name(branch, commit, replacing, branches, await checked_out(git))
        if branches.get(name) == commit:
            return name
        try:
            expected = branches.get(name, "")
            await git("update-ref", "--no-deref", "-m", "Longleash", f"refs/heads/{name}", commit, expected)
        except GitError:
            if await list_branches(git) == branches:  # Otherwise somebody took the name just now.
                raise
        else:
            return name


async def copy_objects(private: PrivateRepo, git: Git, commit: str) -> None:
    """Unlike `git fetch`, this heeds no URL rewrite, starts no maintenance and writes no FETCH_HEAD."""
    head = private.facts.head
    shared = [head] if head and await git.ask("cat-file", "-e", head) is not None else []
    async with private.pack(commit, without=shared) as pack:
        await git.consume(pack, *(["unpack-objects", "-q"] if shared else ["index-pack", "--stdin"]))
    if not shared and await git.ask("rev-list", "--quiet", "--objects", commit, "--not", "--all") is None:
        raise InputError(f"The repo has lost the history that the run began from. Fetch {head}, and resume the run.")


def choose_name(wanted: str, commit: str, replacing: str | None, branches: dict[str, str], busy: set[str]) -> str:
    if any(wanted.startswith(f"{name}/") for name in branches):  # A branch `agent` rules out `agent/x`.
        wanted = wanted.replace("/", "-")

    def will_do(name: str) -> bool:
        if name in branches:
            return branches[name] == commit or (branches[name] == replacing and name not in busy)
        return name not in busy and not any(other.startswith(f"{name}/") for other in branches)

    return next(filter(will_do, itertools.chain([wanted], (f"{wanted}-{number}" for number in itertools.count(2)))))


async def list_branches(git: Git) -> dict[str, str]:
    rows = await git.text("for-each-ref", "--format=%(refname:strip=2) %(objectname)", "refs/heads")
    return dict(row.rpartition(" ")[::2] for row in rows.split("\n") if row)


async def checked_out(git: Git) -> set[str]:
    """The branches that any worktree is on, or is in the middle of rebasing."""
    common = git.folder / await git.text("rev-parse", "--git-common-dir")
    rebases = [*common.glob("rebase-*/head-name"), *common.glob("worktrees/*/rebase-*/head-name")]
    rows = (await git.text("worktree", "list", "--porcelain")).split("\n")
    refs = [row.removeprefix("branch ") for row in rows if row.startswith("branch ")]
    refs += [path.read_text(errors="surrogateescape").strip() for path in rebases]
    return {ref.removeprefix("refs/heads/") for ref in refs}
