"""Serves the private repo to one sandbox as its `origin`, and keeps a record of what passed."""

import asyncio
import contextlib
import inspect
import re
import shutil
from asyncio.subprocess import DEVNULL, Process
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from agent.errors import SandboxError
from agent.workspace.delivery import list_branches
from agent.workspace.git import CHUNK
from agent.workspace.private_repo import BASELINE_BRANCH, PrivateRepo, lines
lazy from agent.sandbox import Channel

LARGEST_PUSH = 2_000_000_000
SERVER_CONFIG = {
    "receive.fsckObjects": "true",
    "receive.maxInputSize": str(LARGEST_PUSH),
    "receive.autogc": "false",
    "transfer.hideRefs": "refs/kept",
}
HOOKS = {
    "pre-receive": f"""#!/bin/sh
refuse() {{ echo "$1" >&2; exit 1; }}
while read -r old new ref; do
    case $ref in
        refs/heads/{BASELINE_BRANCH}) refuse "The branch {BASELINE_BRANCH} is read-only. Push another branch." ;;
        refs/heads/*) ;;
        *) refuse "Only branches can be pushed." ;;
    esac
    case $new in *[!0]*) ;; *) continue ;; esac
    [ -n "$SPELLINGS" ] || continue
    if {{ echo "$ref"; git log --cc --text --unified=0 --format='%an %ae %cn %ce%n%w(0,1,1)%B' "$new" --not --all; }} |
        sed -e '/^-/d' -e '/^@@/d' -e 's/^+*//' | tr -d '\\r\\n\\000' | grep -qF -e "$SPELLINGS"; then
        refuse "A commit for $ref holds a secret. Take it out of the history, and push again."
    fi
done
""",
    "post-receive": '#!/bin/sh\ncat >>"$PUSH_LOG"\n',
}

OnPush = Callable[[str, str | None], object]
"""Gets a branch and its new commit, or None if it was deleted. It may be a coroutine function."""


@dataclass(frozen=True)
class Ledger:
    """One run's dealings with the origin."""

    folder: Path

    @property
    def pushes(self) -> list[tuple[str, str | None]]:
        """Each push in order: the branch, and its new commit or None for a deletion."""
        rows = (row.split(" ") for row in self._read("pushed"))
        return [(ref.removeprefix("refs/heads/"), new if int(new, 16) else None) for _, new, ref in rows]

    @property
    def pushed(self) -> dict[str, str]:
        """The branches that it pushed and did not delete, as it last left them."""
        return {branch: commit for branch, commit in dict(self.pushes).items() if commit}

    @property
    def offered(self) -> set[str]:
        """The tips of the shared branches at each time that it fetched or listed them."""
        return set(self._read("offered"))

    @property
    def fetched(self) -> set[str]:
        """The tips that it asked for. Git does not ask for a commit that it has already."""
        return set(self._read("fetched"))

    def add(self, kind: str, commits: Iterable[str]) -> None:
        with (self.folder / kind).open("ab") as stream:
            stream.write(lines(set(commits).difference(self._read(kind))))

    def clear(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    def _read(self, kind: str) -> list[str]:
        path = self.folder / kind
        return path.read_text("utf-8", "backslashreplace").split("\n")[:-1] if path.exists() else []


class Tunnel:
    def __init__(self, private: PrivateRepo, ledger: Ledger, spellings: Iterable[str], on_push: OnPush | None) -> None:
        self.ledger, self.on_push = ledger, on_push
        self.git = private.git.using(
            {**SERVER_CONFIG, "core.hooksPath": str(ledger.folder / "hooks")},
            PUSH_LOG=ledger.folder / "pushed",
            SPELLINGS="\n".join(re.sub("[\r\n]", "", spelling).lstrip("+") for spelling in spellings),
        )
        self._reported = len(ledger.pushes)

    async def serve(self, channel: Channel) -> None:
        try:
            service = await channel.read_line(32)  # Git's server speaks first, so nothing follows this line yet.
            self.ledger.folder.mkdir(parents=True, exist_ok=True)
            if service == b"upload-pack\n":
                await self._upload(channel)
            elif service == b"receive-pack\n":
                await self._receive(channel)
        finally:
            await channel.close()

    async def _upload(self, channel: Channel) -> None:
        branches = await list_branches(self.git)
        request = await self._converse(channel, "upload-pack")
        baseline = branches.get(BASELINE_BRANCH)
        wanted = {commit.decode() for commit in re.findall(rb"want ([0-9a-f]{40,64})", request)} - {baseline}
        self.ledger.add("fetched", wanted)
        self.ledger.add("offered", wanted | {commit for commit in branches.values() if commit != baseline})

    async def _receive(self, channel: Channel) -> None:
        for name, script in HOOKS.items():
            hook = self.ledger.folder / "hooks" / name
            if not hook.exists() or hook.read_text() != script:
                hook.parent.mkdir(exist_ok=True)
                hook.touch(0o700)
                hook.write_text(script)
        await self._converse(channel, "receive-pack")
        pushes = self.ledger.pushes
        news, self._reported = pushes[self._reported :], len(pushes)
        for branch, commit in news:
            if self.on_push and inspect.isawaitable(result := self.on_push(branch, commit)):
                await result

    async def _converse(self, channel: Channel, service: str) -> bytes:
        """Runs one of git's servers until it is done, and returns the start of what the client said."""
        request = bytearray()

        async def listen(process: Process) -> None:
            assert process.stdin
            with contextlib.closing(process.stdin), contextlib.suppress(ConnectionError, SandboxError):
                while chunk := await channel.read():
                    request.extend(chunk[: 4 * CHUNK - len(request)])
                    process.stdin.write(chunk)
                    await process.stdin.drain()

        async with self.git.start(service, ".", stderr=DEVNULL) as process:
            assert process.stdout
            listening = asyncio.create_task(listen(process))
            try:
                while chunk := await process.stdout.read(CHUNK):
                    await channel.write(chunk)
                await process.wait()
            finally:
                listening.cancel()
        return bytes(request)
