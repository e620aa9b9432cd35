"""Running the model's commands: each in a new bash, in the foreground or as a job, and at most once for a key."""

from __future__ import annotations

import asyncio
import fcntl
import os
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from .bash import Bash, BashPool
from .disk import Disk, write_file
from .limits import Limits
from .logs import Log, read_excerpt
from .processes import Children
from .shell import ShellState

DYING_SECONDS = 5


class Command(NamedTuple):
    text: str
    shell: str | None
    cwd: str | None
    variables: dict[str, str]
    env: dict[str, str]
    timeout: float
    background: bool
    once: str | None


class Commands:
    def __init__(self, disk: Disk, children: Children, limits: Limits, repo_dir: str) -> None:
        self._disk = disk
        self._pool = BashPool(children)
        self._limits = limits
        self._repo_dir = repo_dir
        self._jobs: set[asyncio.Future[None]] = set()

    async def run(self, command: Command) -> tuple[dict[str, Any], list[bytes]]:
        """The facts of the result, and the excerpt of its output."""
        if command.once and (facts := self._disk.calls.get(command.once)):
            parts = read_excerpt(Path(facts["path"]))
            with suppress(OSError):
                facts = {"size": os.path.getsize(facts["path"]), **facts}
        else:
            log = Log(self._disk.new_log())
            if command.once:
                self._disk.calls.put(command.once, {"interrupted": True, "path": str(log.path)})
            facts = {**await self._execute(command, log), "path": str(log.path), "size": log.size}
            if command.once:
                self._disk.calls.put(command.once, facts)
            parts = log.excerpt()
        return {**facts, "jobs_running": len(self._jobs)}, parts

    def state(self, shell: str | None, cwd: str | None) -> ShellState:
        saved = self._disk.shells.get(shell) if shell else None
        return ShellState(*saved) if saved else ShellState(os.path.join(self._repo_dir, cwd or ""), {})

    def home_folder(self) -> str:
        """The repo's folder, made again if a command removed it."""
        with suppress(OSError):
            os.makedirs(self._repo_dir, exist_ok=True)
        return self._repo_dir if os.access(self._repo_dir, os.X_OK) else "/"

    async def _execute(self, command: Command, log: Log) -> dict[str, Any]:
        state = self.state(command.shell, command.cwd)
        if not (os.path.isdir(state.folder) and os.access(state.folder, os.X_OK)):
            home = self.home_folder()
            if os.path.normpath(state.folder) != home:
                # Running it somewhere else instead could do harm: think of `rm -rf *`.
                self._save(command, state._replace(folder=home))
                log.write(os.fsencode(f"Not run: the folder {state.folder} does not exist. Now in {home}.\n"))
                return {"exit_code": 1}

        await self._limits.make_room()
        began = time.monotonic()
        given = {**os.environ, **command.variables, **command.env}
        bash = self._pool.take(given, state.folder)
        child = bash.process
        try:
            await bash.begin(state.script(command.variables, command.env), command.text, log.write)
            # These two are done while bash starts the command, so nobody waits for them.
            log.open()
            memory_kills = self._limits.memory_kills()
            if command.background:
                self._watch_job(bash, log)
                return {"job": log.path.stem, "pid": child.pid, "notes": self._limits.take_notes()}
            in_time = await child.wait(command.timeout)
        except BaseException:
            child.kill()
            raise
        if not in_time:
            child.kill()
            await child.wait(DYING_SECONDS)
        self._save(command, state.after(bash.finish(), given, command.variables, command.env))
        if not command.env:
            self._pool.prepare(given)
        return {
            "exit_code": child.exit_code if in_time else None,
            "timed_out": not in_time,
            "out_of_memory": self._limits.memory_kills() > memory_kills,
            "seconds": round(time.monotonic() - began, 3),
            "notes": self._limits.take_notes(),
        }

    def _save(self, command: Command, state: ShellState) -> None:
        if command.shell:
            self._disk.shells.put(command.shell, list(state))

    def _watch_job(self, bash: Bash, log: Log) -> None:
        """`wait-job` blocks on the log's lock, which is also let go if the guest dies."""
        lock = os.open(log.path, os.O_RDONLY | os.O_CREAT)
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        log.path.with_suffix(".job").touch()

        async def watch() -> None:
            await bash.process.wait()
            bash.finish()
            with suppress(OSError):
                write_file(log.path.with_suffix(".job"), str(bash.process.exit_code).encode())
            self._jobs.discard(job)
            os.close(lock)

        job = asyncio.ensure_future(watch())
        self._jobs.add(job)
