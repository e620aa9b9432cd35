"""The harness's git dir inside the sandbox. It is apart from the model's .git, so nothing done there affects it."""

import asyncio
import contextlib
import functools
import hashlib
import json
import os
from collections.abc import Awaitable, Callable, Mapping, Sequence
from importlib.resources import files
from pathlib import Path, PurePosixPath

from agent.errors import GitError
from agent.workspace.git import CHUNK, Source, check
from agent.workspace.inside.junk import PATTERNS
from agent.workspace.paths import actual, as_pattern
from agent.workspace.private_repo import PrivateRepo
from agent.workspace.tunnel import LARGEST_PUSH
lazy from agent.sandbox import Channel, Sandbox


@functools.cache
def program(name: str) -> str:
    return files("agent.workspace.inside").joinpath(name).read_text("utf-8")


def short_name(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:10]


class Mirror:
    def __init__(self, sandbox: Sandbox, private: PrivateRepo, folder: str) -> None:
        self.sandbox, self.private, self.folder = sandbox, private, folder
        store = f"{sandbox.state_dir}/git/store"
        self.notes = f"{sandbox.state_dir}/git/{short_name(folder)}"
        self.variables = {
            "STORE": store,
            "NOTES": self.notes,
            "GIT_DIR": f"{store}/folders/{short_name(folder)}",
            "GIT_WORK_TREE": folder,
            # The model may write to any other config.
            "HOME": os.devnull,
            "XDG_CONFIG_HOME": os.devnull,
            "GIT_CONFIG_GLOBAL": os.devnull,
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_ATTR_NOSYSTEM": "1",
            "GIT_NO_REPLACE_OBJECTS": "1",
            "LC_ALL": "C",
        }

    async def run(self, *argv: str, stdin: bytes = b"", env: Mapping[str, str] | None = None) -> bytes:
        """Runs a function of mirror.sh, or a program, in the folder."""
        done = await self.sandbox.call(self._shell(*argv), stdin=stdin, cwd="/", env={**self.variables, **(env or {})})
        check("in the sandbox", done.exit_code, done.stderr)
        return done.stdout

    async def git(self, *args: str, stdin: bytes = b"") -> bytes:
        return await self.run("own_git", *args, stdin=stdin)

    async def python(self, name: str, *args: str, stdin: bytes) -> bytes:
        return await self.run(self.sandbox.python, "-I", "-S", "-c", program(name), *args, stdin=stdin)

    async def prepare(self) -> list[str]:
        """Makes or mends the git dir, and returns commits that it has."""
        junk = "".join(f"{pattern}\n" for patterns in PATTERNS.values() for pattern in patterns.split())
        sparse = "/*\n" + "".join(f"!{as_pattern(actual(path))}\n" for path in self.private.facts.oversized)
        config = self.config({"checkout": {"workers": "0"}})
        output = await self.run("prepare", config, self.private.shallow.strip(), junk, sparse, program("relay.py"))
        return output.decode(errors="replace").split()

    def config(self, more: Mapping[str, Mapping[str, str]]) -> str:
        facts = self.private.facts
        is_sha1 = facts.object_format == "sha1"
        core = {"repositoryformatversion": str(int(not is_sha1)), "sparseCheckout": str(bool(facts.oversized))}
        extensions = {} if is_sha1 else {"objectformat": facts.object_format}
        return "".join(
            f"[{section}]\n" + "".join(f"\t{k} = {json.dumps(v, ensure_ascii=False)}\n" for k, v in values.items())
            for section, values in {"core": {**core, "bare": "false"}, "extensions": extensions, **more}.items()
            if values
        )

    async def needing[T](self, commits: Sequence[str], work: Callable[[], Awaitable[T]]) -> T:
        """Does `work` at once where it can. Failing that, it sends the commits, and at last starts the store anew."""
        with contextlib.suppress(GitError):
            return await work()
        if missing := set(commits).difference(await self.private.known(commits)):
            raise GitError(f"The run's private repo has no commit {min(missing)}.")
        with contextlib.suppress(GitError):
            await self.bring_in(commits)
            return await work()
        await self.run("discard")
        await self.bring_in(commits)
        return await work()

    async def bring_in(self, commits: Sequence[str]) -> None:
        known = await self.private.known(await self.prepare())
        if not known and (head := self.private.facts.head) and (history := self.private.history_pack):
            await self._copy_history(head, history)
            known = [head]
        for commit in commits:
            if commit not in known:
                async with self.private.pack(commit, without=known) as pack:
                    await self._send(pack, "take_pack", commit)
                known.append(commit)

    async def _copy_history(self, head: str, pack: Path) -> None:
        """As it lies on the host, with its index. Making one anew means unpacking every version of every file."""
        copy = PurePosixPath(self.variables["STORE"], "objects/pack", pack.name)
        await self.sandbox.write(str(copy.with_suffix(".idx")), pack.with_suffix(".idx").read_bytes())
        with pack.open("rb") as file:
            await self._send(lambda: asyncio.to_thread(file.read, 4 * CHUNK), "take_indexed_pack", head, str(copy))

    async def _send(self, source: Source, *argv: str) -> None:
        channel = await self._stream(*argv)
        try:
            while chunk := await source():
                await channel.write(chunk)
            await channel.write_eof()
            answer = await channel.read_all()
        finally:
            await channel.close()
        check("in the sandbox", not answer.endswith(b"stored\n"), answer)

    async def take_out(self, commit: str, parents: Sequence[str]) -> None:
        """Copies a new commit to the host, which trusts none of it unchecked."""
        channel = await self._stream("give_pack", commit, *parents)
        try:
            git = self.private.git.using({"core.fsync": "committed", "core.fsyncMethod": "batch"})
            await git.consume(channel.read, "unpack-objects", "-q", "--strict", f"--max-input-size={LARGEST_PUSH}")
        finally:
            await channel.close()
        await self.private.keep(commit)

    async def _stream(self, *argv: str) -> Channel:
        return await self.sandbox.spawn(self._shell(*argv), cwd="/", env=self.variables, daemons=False)

    @staticmethod
    def _shell(*argv: str) -> list[str]:
        return ["sh", "-c", program("mirror.sh"), "mirror", *argv]
