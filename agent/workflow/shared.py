"""Children that work in the script's own tree. Nothing ever resets it under them."""

import asyncio
import posixpath
import re
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, nullcontext, suppress

from agent.errors import GitError, SandboxError
from agent.records import Checkpoint
from agent.runner.run import Run
from agent.runner.state import RunState
from agent.runner.workbench import Workbench
from agent.sandbox import Sandbox
from agent.sandbox.browser import Browser
from agent.store import RunLog
from agent.workflow.events import TreeCommitted


class SharedTree:
    """Takes a snapshot after each tool call, to learn whose files are whose, since each call is replayed alone."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self._snapshot = run.state.baseline.commit
        self._lock = asyncio.Lock()
        self._at_work: dict[str, str] = {}
        self._files: dict[str, set[str]] = defaultdict(set)

    @asynccontextmanager
    async def changed_by(self, child: str, command: str) -> AsyncIterator[None]:
        self._at_work[child] = command
        try:
            yield
            await self.settle(child)
        finally:
            del self._at_work[child]

    async def settle(self, child: str | None = None) -> str:
        """Puts down what has changed since the last time to `child`, unless another's running command names it."""
        async with self._lock:
            checkpoint = await self._checkpoint(self._snapshot, "The shared tree")
            self._snapshot = checkpoint.commit
            for change in checkpoint.changes:
                name = posixpath.basename(change.path)
                by_path = [other for other, command in self._at_work.items() if names_file(command, change.path)]
                naming = by_path or [other for other, command in self._at_work.items() if names_file(command, name)]
                for owner in naming or ([child] if child else self._at_work):
                    self._files[owner].add(change.path)
            return self._snapshot

    async def changed_since(self, commit: str, child: str) -> set[str]:
        """The child's files that differ from `commit`, whether or not their step was finished."""
        changes = await self.run.bench.origin.changes(commit, self._snapshot) if self._files[child] else []
        return self._files[child] & {change.path for change in changes}

    async def checkpoint(self, child: str, parent: str, message: str) -> Checkpoint:
        """The whole tree, with the child's own files as its changes."""
        await self.settle(child)
        async with self._lock:
            whole = await self._checkpoint(parent, message)
        own = [change for change in whole.changes if change.path in self._files[child]]
        return whole.model_copy(update={"changes": own, "commit": whole.commit if own else parent})

    async def bring_back(self, commit: str, files: Sequence[str]) -> None:
        """Writes a recorded call's files into the tree, and touches no other."""
        if not files:
            return
        await self.settle()
        origin, sandbox = self.run.bench.origin, (await self.run.bench.ready()).sandbox
        async with self._lock:
            mixed = await origin.mix(self._snapshot, commit, files)
            if patch := await origin.diff(self._snapshot, mixed, binary=True):
                done = await sandbox.call(["git", "apply", "--whitespace=nowarn"], stdin=patch, cwd=sandbox.repo_dir)
                if done.exit_code:
                    raise GitError(
                        f"A shared call's files could not be put back: {done.stderr.decode(errors='replace')}"
                    )
            self._snapshot = mixed

    async def commit(self, message: str) -> None:
        """Moves the workflow's own branch to the tree as it stands."""
        async with self._lock:
            await self._move_branch((await self._checkpoint(self.run.state.head, message)).commit)

    async def finish(self) -> None:
        """A pass that ends with the files that were delivered before leaves the user's branch where it is."""
        await self.commit("Changes by the workflow's script")
        state = self.run.state
        if state.delivered and not await self.run.bench.origin.changes(state.delivered.commit, state.head):
            await self._move_branch(state.delivered.commit)

    async def _move_branch(self, commit: str) -> None:
        if commit != self.run.state.head:
            self.run.log.record(TreeCommitted(commit=commit))
            await self.run.bench.origin.set_branch(f"agent/{self.run.state.id}", commit)

    async def _checkpoint(self, parent: str, message: str) -> Checkpoint:
        return await (await self.run.bench.ready()).workspace.checkpoint(parent, self.run.log.mask(message))


class SharedWorkbench(Workbench):
    """Steps are done in the shared tree. Investigations and final checks get a sandbox of the child's own."""

    can_roll_back = False

    def __init__(self, tree: SharedTree, log: RunLog, state: RunState, progress: Callable[[str], None]) -> None:
        super().__init__(log, state, progress)
        self._tree = tree
        self._shared_browser: Browser | None = None
        self.keepsakes.prefix = f"{state.id}/"

    async def start(self) -> None:
        """The shared sandbox is up already."""

    async def idle(self) -> bool:
        return False

    async def holds(self, task: str) -> bool:
        # Each pass starts on a new tree, which has only the child's finished steps.
        return not _is_step(task) and await super().holds(task)

    async def enter(self, task: str) -> Sandbox:
        if not _is_step(task):
            return await super().enter(task)
        host = self._tree.run.bench
        sandbox = (await host.ready()).sandbox
        self._shared_browser = self._shared_browser or self.new_browser(sandbox)
        self.browser = self._shared_browser
        self.traffic.share(host.traffic)
        await self.keepsakes.move_into(sandbox)
        return sandbox

    async def enter_soon(self, task: str) -> None:
        await self.enter(task)

    @asynccontextmanager
    async def use(self, task: str, what_for: str) -> AsyncIterator[Sandbox]:
        sandbox = await self.enter(task)
        async with self._tree.changed_by(self._state.id, what_for) if _is_step(task) else nullcontext():
            yield sandbox

    async def checkpoint(self, task: str, message: str) -> Checkpoint:
        return await self._tree.checkpoint(self._state.id, self._state.head, message)

    async def lend(self, checkpoint: Checkpoint | None) -> None:
        """There is no putting the shared tree back."""

    async def close(self) -> None:
        if self._shared_browser:
            with suppress(SandboxError):
                await self._shared_browser.close()
        await super().close()


def names_file(command: str, path: str) -> bool:
    return path in command and re.search(rf"(?<![\w.-]){re.escape(path)}(?![\w-]|\.\w)", command) is not None


def _is_step(task: str) -> bool:
    return task.startswith("step-")
