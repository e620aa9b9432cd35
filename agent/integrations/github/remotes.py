"""The user's remotes: which GitHub repository each is, what it has already, and pushing to it."""

import asyncio
import os
import re
from asyncio.subprocess import DEVNULL, PIPE
from dataclasses import dataclass

from agent.errors import GitError, InputError
from agent.integrations.github.client import PUBLIC, Repository
from agent.workspace import Origin, UserRepo
from agent.workspace.delivery import copy_objects
from agent.workspace.git import Git

REMOTE_URL = re.compile(
    r"(?:(?P<scheme>https|ssh)://)?(?:[^/]+@)?(?P<host>\w[\w.-]*)(?(scheme)(?P<port>:\d+)?/|:/?)"
    r"(?P<owner>\w[\w.-]*)/(?P<name>[\w.-]+?)(?:\.git)?/?"
)
# How the user's git reaches a server, which the harness's own git does not inherit.
TRANSPORT = ("GIT_SSH", "GIT_SSL_", "GIT_ASKPASS", "GIT_PROXY_", "GIT_CONFIG_COUNT", "GIT_CONFIG_KEY", "GIT_CONFIG_VAL")


@dataclass(frozen=True)
class Remote:
    repo: UserRepo
    name: str
    repository: Repository

    @classmethod
    async def named(cls, repo: UserRepo, name: str, *, pushing: bool = False) -> Remote:
        url = await Git(repo.root).text("remote", "get-url", *["--push"] * pushing, "--", name)
        if not (repository := await repository_at(url)):
            raise InputError(f"The remote {name} is no https or ssh address of a GitHub repo. See `git remote -v`.")
        return cls(repo, name, repository)

    async def branches_with(self, commit: str) -> list[str]:
        """As of the user's last fetch or push."""
        refs = f"refs/remotes/{self.name}/"
        found = await Git(self.repo.root).ask("for-each-ref", "--format=%(refname)", "--contains", commit, refs)
        return [name for ref in (found or "").split() if (name := ref.removeprefix(refs)) != "HEAD"]

    async def own_tip(self, origin: Origin, branch: str) -> str:
        """Where the branch stands there, or "". Refuses a branch that someone else has added to."""
        url = await Git(self.repo.root).text("remote", "get-url", "--push", "--", self.name)
        tip = (await self._online("ls-remote", "--", url, f"refs/heads/{branch}")).partition("\t")[0]
        if tip and not await origin.private.known([tip]):
            raise InputError(
                f"{branch} on {self.name} has commits that are not the run's, and a push would lose them. "
                "Check it out, and start a new run from there."
            )
        return tip

    async def push(self, origin: Origin, commit: str, branch: str) -> None:
        if (tip := await self.own_tip(origin, branch)) != commit:
            await copy_objects(origin.private, Git(self.repo.root), commit)
            # After a rewind the run's new commits replace its old ones.
            ref, alone = f"refs/heads/{branch}", ["--no-follow-tags", "--no-recurse-submodules"]
            await self._online("push", *alone, f"--force-with-lease={ref}:{tip}", "--", self.name, f"{commit}:{ref}")

    async def _online(self, *args: str) -> str:
        config = {"protocol.https.allow": "always", "protocol.ssh.allow": "always"}
        config[f"credential.https://{self.repository.host}.helper"] = "!gh auth git-credential"
        variables = {name: value for name, value in os.environ.items() if name.startswith(TRANSPORT)}
        variables |= dict.fromkeys(self.repository.withheld(), "")
        try:
            return await Git(self.repo.root, variables | {"GIT_TERMINAL_PROMPT": "0"}, config).text(*args)
        except GitError as error:
            reason = re.sub(r"//\S+@", "//", str(error))
            raise InputError(f"Cannot push to {self.name}: {reason}. Check that your login may write there.") from None


@dataclass(frozen=True)
class Route:
    """Where a branch is pushed, and where its pull request goes. They differ for a fork."""

    source: Remote
    target: Remote
    base: str


async def find_route(repo: UserRepo, head: str | None, base: str | None = None) -> Route:
    """`head` is the user's commit that the work starts from, and `base` is BRANCH or REMOTE/BRANCH."""
    git = Git(repo.root)
    remotes = (await git.text("remote")).split() if repo.is_git else []
    if not remotes or head is None:
        raise InputError(f"A pull request needs a git repo with a commit and a remote, which {repo.root} is not.")
    facts = "--format=%(HEAD) %(push:remotename) %(upstream:remotename) %(upstream:remoteref)"
    rows = (await git.text("for-each-ref", facts, "refs/heads")).splitlines()
    _, pushes_to, tracks, tracked = next((row for row in rows if row.startswith("*")), "*   ").split(" ")
    wanted = [await git.ask("config", "remote.pushDefault"), "origin", pushes_to, remotes[0]]
    source = await Remote.named(repo, next(name for name in wanted if name in remotes), pushing=True)

    name = tracks if tracks in remotes else source.name
    if base and base.partition("/")[0] in remotes and "/" in base:
        name, _, base = base.partition("/")
    target = await Remote.named(repo, name)
    default = (await target.repository.get())["default_branch"]
    holders = await target.branches_with(head)
    if not holders and not (base and await source.branches_with(head)):
        raise InputError(
            f"The work builds on your commit {head[:10]}, which {name} does not have, and a push would publish it. "
            f"Push it yourself first, or if it is there already, run `git fetch {name}`."
        )
    preferred = [branch for branch in (tracked.removeprefix("refs/heads/"), default) if branch in holders]
    others = sorted(holders, key=lambda branch: branch.startswith("agent/"))
    return Route(source, target, base or [*preferred, *others][0])


async def repository_at(url: str) -> Repository | None:
    if not (parts := REMOTE_URL.fullmatch(url)):
        return None
    host = parts["host"] + (parts["port"] or "") if parts["scheme"] == "https" else await _ssh_host(parts["host"])
    host = PUBLIC if host.lower() in (f"ssh.{PUBLIC}", f"www.{PUBLIC}") else host.lower()
    return Repository(host, parts["owner"], parts["name"])


async def _ssh_host(alias: str) -> str:
    """People with two accounts give the host another name in their ssh config."""
    try:
        process = await asyncio.create_subprocess_exec("ssh", "-G", alias, stdin=DEVNULL, stdout=PIPE, stderr=DEVNULL)
    except FileNotFoundError:
        return alias
    named = re.search(r"^hostname (\S+)", os.fsdecode((await process.communicate())[0]), re.MULTILINE)
    return named[1] if named else alias
