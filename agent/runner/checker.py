"""Runs checks on the right tree: the user's baseline, a step's work, or a commit."""

import asyncio
import posixpath
from collections.abc import Callable
from contextlib import suppress

from agent.errors import AgentError
from agent.events import ChecksRanBefore
from agent.records import Check, Checkpoint, CheckResult
from agent.runner.checks import judged, run_check
from agent.runner.evidence import distinct, unusable
from agent.runner.state import RunState
from agent.runner.workbench import Workbench
from agent.sandbox import Sandbox
from agent.store import RunLog

QUIET_SECONDS = 3


class Checker:
    def __init__(self, log: RunLog, state: RunState, bench: Workbench, progress: Callable[[str], None]) -> None:
        self._log, self._state, self._bench, self._progress = log, state, bench, progress
        self._learning: asyncio.Task[None] | None = None

    def learn_what_is_red(self, repo_checks: list[Check]) -> None:
        """In the background, since planning need not wait for a slow suite. Whoever needs the tree calls `wait`."""
        users = [Check(command=command, source="user") for command in self._state.settings.checks]

        async def learn() -> None:
            if await self._bench.idle():
                await self._run_before(distinct(users + repo_checks))

        self._learning = asyncio.create_task(learn())

    async def wait(self) -> None:
        if self._learning:
            await asyncio.wait([self._learning], timeout=QUIET_SECONDS)
            if not self._learning.done():
                self._progress("Waiting for the checks that run before the work, to learn what is already red")
            await self._learning

    async def stop(self) -> None:
        learning, self._learning = self._learning, None
        if learning:
            learning.cancel()
            with suppress(asyncio.CancelledError, AgentError):
                await learning

    def usable(self, checks: list[Check]) -> list[Check]:
        return [check for check in checks if not check.of_repo or not unusable(self._state.before.get(check.command))]

    async def check_work(self, checks: list[Check], task: str, checkpoint: Checkpoint) -> list[CheckResult]:
        """On the tree as the executor left it, with its background jobs still running."""
        if not (checks := self.usable(distinct(checks))):
            return []
        sandbox = await self._bench.enter(task)
        await self._bench.lend(checkpoint)
        await _drop_bytecode(sandbox, checkpoint)
        results = await self._run(sandbox, checks)
        taken = await self._run_before([result.check for result in results if result.check.of_repo and result.blocks])
        results = self._judged(results)
        # After a pass the tree stays on loan, so that a crash before the step closes commits nothing of the checks'.
        if any(result.blocks for result in results):
            if not taken:
                await self._bench.lend(None)
            await self._bench.enter(task)
        return results

    async def check_commit(self, checks: list[Check], commit: str, timeout: float | None = None) -> list[CheckResult]:
        """On the sources exactly as committed."""
        if not checks:
            return []
        await self.wait()
        results = await self._run(await self._bench.show(commit), checks, timeout)
        await self._run_before([result.check for result in results if result.check.of_repo and result.blocks])
        return self._judged(results)

    async def _run_before(self, checks: list[Check]) -> bool:
        """Runs on the baseline those that never have. Returns whether that took the tree."""
        if missing := [check for check in checks if check.command not in self._state.before]:
            sandbox = await self._bench.show(self._state.baseline.commit, pristine=False)
            self._log.record(ChecksRanBefore(results=await self._run(sandbox, missing)))
        return bool(missing)

    async def _run(self, sandbox: Sandbox, checks: list[Check], timeout: float | None = None) -> list[CheckResult]:
        state = self._state
        folder = posixpath.join(sandbox.repo_dir, state.started.subfolder)
        limit = min(timeout or state.settings.check_timeout, state.settings.check_timeout)
        results = []
        for check in checks:
            result = await run_check(sandbox, check, folder, limit, self._log.mask)
            blocked = self._bench.traffic.note(failed=not result.passed and state.attempt is not None)
            results.append(
                result
                if result.passed
                else result.model_copy(update={"output": result.output + "\n" * bool(blocked) + blocked})
            )
        return results

    def _judged(self, results: list[CheckResult]) -> list[CheckResult]:
        usable = self.usable([result.check for result in results])
        return [judged(result, self._state.before.get(result.command)) for result in results if result.check in usable]


async def _drop_bytecode(sandbox: Sandbox, checkpoint: Checkpoint) -> None:
    """Python trusts bytecode whose source has the same size and second, so a quick edit could go unseen."""
    sources = [change.path for change in checkpoint.changes if change.path.endswith(".py")]
    if caches := {posixpath.join(posixpath.dirname(path), "__pycache__") for path in sources}:
        await sandbox.call(["rm", "-rf", "--", *sorted(caches)[:1000]], cwd=sandbox.repo_dir)
