"""The git remote, under the refs of one workflow and one of its repos:

refs/longleash/RUN/REPO/heads/*                  the branches that children share    written by the coordinator
refs/longleash/RUN/REPO/children/CHILD/order     what the child is to do             written by the coordinator
refs/longleash/RUN/REPO/children/CHILD/trail     its events and checkpoints          written by its worker
"""

import asyncio
import json
import os
import tempfile
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from agent.errors import GitError
from agent.runner.state import RunState
from agent.workspace import Origin
from agent.workspace.git import Git
from agent.workspace.private_repo import PrivateRepo

# No sandbox is shown what is under refs/kept.
COPIES = "refs/kept/remote/"
DRAFTS = "refs/kept/drafts/"
BRANCHES = "refs/heads/"
PROTOCOLS = ("https", "http", "ssh", "git", "file")
ACCESS_VARIABLES = ("GIT_SSH", "GIT_SSL_", "GIT_ASKPASS", "GIT_PROXY_", "GIT_HTTP_", "GIT_CONFIG_")
PUSH = ("push", "--quiet", "--no-verify", "--no-follow-tags", "--no-signed", "--recurse-submodules=no")
FETCH = ("fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules", "--update-shallow")
LONGEST_TRANSFER = 900
LONGEST_GREETING = 30
REFS_AT_ONCE = 500


def refs_of(run_id: str) -> str:
    return f"refs/longleash/{run_id}/"


def order_ref(child: str) -> str:
    return f"children/{child}/order"


def trail_ref(child: str) -> str:
    return f"children/{child}/trail"


class Remote:
    def __init__(self, url: str, run_id: str, origin: Origin) -> None:
        self.url, self.origin = url, origin
        self.prefix = f"{refs_of(run_id)}{origin.path.stem}/"

    async def fetch(self, patterns: Iterable[str], *, prune: bool = False) -> None:
        refspecs = [f"+{self.prefix}{pattern}:{COPIES}{pattern}" for pattern in patterns]
        await _contact(self.origin.path, self.url, [*FETCH, "--prune" if prune else "--no-prune"], refspecs)

    async def publish(self, commits: Mapping[str, str | None]) -> None:
        """Sets or removes refs that have one writer, and makes the remote's branches the same as the origin's."""
        refspecs = [f"+{commit or ''}:{self.prefix}{name}" for name, commit in commits.items()]
        await _contact(
            self.origin.path, self.url, [*PUSH, "--prune"], [f"+{BRANCHES}*:{self.prefix}heads/*", *refspecs]
        )

    async def advance(self, commits: Mapping[str, str], expected: str | None) -> None:
        """Moves refs only if they stand at `expected`, which is what keeps two writers apart."""
        leases = [f"--force-with-lease={self.prefix}{name}:{expected or ''}" for name in commits]
        refspecs = [f"{commit}:{self.prefix}{name}" for name, commit in commits.items()]
        await _contact(self.origin.path, self.url, [*PUSH, *leases], refspecs)

    async def local_refs(self) -> tuple[dict[str, str], dict[str, str]]:
        """The origin's own branches, and its copies of the remote's refs."""
        listing = await self.origin.private.git.text(
            "for-each-ref", "--format=%(refname) %(objectname)", BRANCHES, COPIES
        )
        refs = dict(row.split(" ") for row in listing.split("\n") if row)
        return under(BRANCHES, refs), under(COPIES, refs)

    async def commit(self, ref: str, files: Mapping[str, bytes], on: str | None, carrying: Iterable[str]) -> str:
        """Adds files to those of the commit `on`. The commits that it is `carrying` go wherever it does."""
        stream = [
            f"reset {ref}\ncommit {ref}\nmark :1\ncommitter Longleash <> {int(time.time())} +0000\ndata 0\n".encode()
        ]
        stream += [f"from {on}\n".encode()] if on else []
        stream += [f"merge {commit}\n".encode() for commit in dict.fromkeys(carrying)]
        for path, data in files.items():
            name = os.fsencode(json.dumps(path, ensure_ascii=False))
            stream.append(b"M 644 inline %b\ndata %d\n%b\n" % (name, len(data), data))
        stream.append(b"\nget-mark :1\ndone\n")
        return await self.origin.private.git.text("fast-import", "--quiet", "--force", "--done", stdin=b"".join(stream))


def under(prefix: str, named: Mapping[str, str]) -> dict[str, str]:
    return {name.removeprefix(prefix): value for name, value in named.items() if name.startswith(prefix)}


class Batched:
    """Does the work once for all who ask at about the same time. It always begins after they asked."""

    def __init__(self, work: Callable[[], Awaitable[None]]) -> None:
        self._work, self._lock = work, asyncio.Lock()
        self._began = float("-inf")

    async def __call__(self, *, unless_within: float = 0) -> None:
        recent = time.monotonic() - unless_within
        if self._began <= recent:
            # Others count on the work, so a caller that is cancelled does not cut it short.
            task = asyncio.create_task(self._unless_begun_after(recent))
            task.add_done_callback(ignore_outcome)
            await asyncio.shield(task)

    async def _unless_begun_after(self, moment: float) -> None:
        async with self._lock:
            if self._began <= moment:
                began = time.monotonic()
                await self._work()
                self._began = began


def ignore_outcome(task: asyncio.Task[Any]) -> None:
    if not task.cancelled():
        task.exception()


async def list_refs(url: str, run_id: str) -> list[str]:
    with tempfile.TemporaryDirectory() as nowhere:
        listing = await _contact(Path(nowhere), url, ["ls-remote"], [f"{refs_of(run_id)}*"], LONGEST_GREETING)
    return [ref for ref in listing.split()[1::2] if ref.startswith(refs_of(run_id))]


async def remove_refs(state: RunState) -> int:
    """Removes all that a workflow left in its remote, and returns how many refs that was. Raises GitError."""
    if not (url := state.settings.remote) or not (refs := await list_refs(url, state.id)):
        return 0
    with tempfile.TemporaryDirectory() as folder:
        empty = PrivateRepo(Path(folder))
        await empty.create("sha256" if state.taken and len(state.baseline.commit) == 64 else "sha1")
        for start in range(0, len(refs), REFS_AT_ONCE):
            await _contact(empty.path, url, PUSH, [f":{ref}" for ref in refs[start : start + REFS_AT_ONCE]])
    return len(refs)


async def _contact(
    repo: Path, url: str, command: Sequence[str], refspecs: Sequence[str], patience: float = LONGEST_TRANSFER
) -> str:
    """Unlike the rest of the host's git, this needs the user's config and variables, which hold their access."""
    access = {name: value for name, value in os.environ.items() if name.startswith(ACCESS_VARIABLES)}
    allowed = {f"protocol.{name}.allow": "always" for name in PROTOCOLS}
    git = Git(repo).using(allowed, **access, GIT_DIR=repo, GIT_TERMINAL_PROMPT="0")
    try:
        async with asyncio.timeout(patience):
            return await git.text(*command, "--", url, *refspecs)
    except TimeoutError:
        raise GitError(f"The git remote {url} did not answer within {patience:g} seconds.") from None
    except GitError as error:
        fix = " Run `git fetch --unshallow` in your repo, and start anew." * ("shallow update" in str(error))
        raise GitError(f"Cannot use the git remote {url}: {error}{fix}") from None
