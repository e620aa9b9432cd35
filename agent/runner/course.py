"""Drives a run's stages until it ends or must wait. However it halts, its finished work is delivered."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from agent import events
from agent.errors import AgentError, GitError, InputError, ModelUnavailable, SandboxLost, StoreError
from agent.runner.checker import Checker
from agent.runner.limits import check_time
from agent.runner.ownership import record_halt
from agent.runner.result import RunResult
from agent.runner.run import Parked, Run, Surroundings
from agent.runner.state import RunState
from agent.runner.workbench import Workbench
from agent.store import RunLog

WATCH_SECONDS = 0.2
MOST_LOSSES = 3


@dataclass(frozen=True)
class Course:
    """What differs between a ticket, a workflow and a workflow's child."""

    stages: Callable[[Run], Awaitable[None]]
    deliver: Callable[[RunLog, Any], Awaitable[None]]
    result: Callable[[Any], RunResult]

    async def drive(self, log: RunLog, state: RunState, surroundings: Surroundings) -> RunResult:
        bench = (surroundings.bench or Workbench)(log, state, surroundings.progress)
        run = Run(log, state, surroundings, bench, Checker(log, state, bench, surroundings.progress))
        with log.store.transaction():
            log.store.set_result(state.id, None)
            log.record(events.Resumed())
        halt = events.Halted(status="stopped", reason="Interrupted.")
        try:
            with log.clock(running=True):
                if state.delivering:
                    await self.deliver(log, state)
                await self._watched(run)
            assert state.conclusion
            halt = events.Halted(status=state.conclusion.status)
        except Parked as parked:
            halt = events.Halted(status=parked.status, reason=str(parked))
        except Exception as error:
            outage = isinstance(error, ModelUnavailable)
            halt = events.Halted(status="stopped", reason=str(error) or repr(error), outage=outage)
            if isinstance(error, InputError | StoreError) or not isinstance(error, AgentError | OSError):
                raise
        finally:
            result = await self._wind_up(run, halt)
        return result

    async def _watched(self, run: Run) -> None:
        """Runs the stages while minding the inbox and the clock, either of which can cut a command short."""
        work = asyncio.create_task(self._outliving_sandboxes(run))
        try:
            while not (await asyncio.wait([work], timeout=WATCH_SECONDS))[0]:
                run.read_inbox()
                check_time(run)
            work.result()
        finally:
            if work.cancel():
                with suppress(asyncio.CancelledError, Parked, AgentError):
                    await work

    async def _outliving_sandboxes(self, run: Run) -> None:
        losses: list[int] = []
        while True:
            try:
                return await self.stages(run)
            except SandboxLost as error:
                losses.append(len(run.state.closed))
                if losses.count(losses[-1]) > MOST_LOSSES:
                    raise
                run.notice(f"The sandbox was lost, and is started again. {error}")
                await run.checker.stop()
                await run.bench.close()

    async def _wind_up(self, run: Run, halt: events.Halted) -> RunResult:
        try:
            await self.deliver(run.log, run.state)
        except (GitError, InputError, OSError) as error:
            halt = events.Halted(status="stopped", reason=f"The branch could not be delivered: {error}")
        finally:
            await run.checker.stop()
            # The disk is kept only while the run can be resumed.
            await (run.bench.discard() if halt.status in ("done", "failed") else run.bench.close())
        return record_halt(run.log, halt, lambda: self.result(run.state))
