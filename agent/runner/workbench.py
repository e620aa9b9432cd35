"""A run's sandbox: starting it, and keeping its files in step with the run's events."""

import asyncio
import re
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, nullcontext, suppress

from agent.errors import AgentError, SandboxError
from agent.events import Noticed, SandboxOpening
from agent.records import Checkpoint, Environment
from agent.runner.groundwork import Groundwork
from agent.runner.keepsakes import Keepsakes
from agent.runner.places import origin_of, repo_of
from agent.runner.provision import Provisioned, provision
from agent.runner.state import RunState
from agent.runner.traffic import Traffic
from agent.sandbox import Sandbox, discard_sandbox
from agent.sandbox.browser import Browser
from agent.store import RunLog

PROVISIONAL = "-provisional"
TOO_LATE_FOR_SETUP = "Work has begun, so setup does not run again. That needs a new run, with --allow-host {}."
INSTALLS = re.compile(
    r"\b(pip3?|npm|pnpm|yarn|poetry|pdm|bundle|composer) (\S+ )*?(install|ci)\b|"
    r"\buv sync\b|setup\.py (develop|build_ext)"
)


def disks_of(state: RunState) -> set[str]:
    return {state.id, state.id + PROVISIONAL} if state.had_sandbox else set()


async def discard_disks(names: set[str]) -> None:
    """Empties the set."""
    while names:
        # An engine that does not answer must not cost the user their result. `agent clean` gets the rest.
        with suppress(AgentError):
            await discard_sandbox(names.pop())


class Workbench:
    """The sandbox's disk holds a marker that names the task whose unfinished work is in the tree.

    That is how a resumed run knows whether it can go on in mid-step, or must put the tree back first.
    """

    can_roll_back = True

    def __init__(self, log: RunLog, state: RunState, progress: Callable[[str], None]) -> None:
        self.origin, self.repo = origin_of(state), repo_of(state)
        self.traffic = Traffic(log, state)
        self.keepsakes = Keepsakes(log, state)
        self.browser: Browser
        """That of the sandbox which was entered last."""
        self.provisional = False
        self.renewed_after = 0
        """How many steps had closed when this disk was made, and so left nothing on it but their commits."""
        self._log, self._state, self._progress = log, state, progress
        self._ground: Groundwork
        self._environment = Environment()
        self._opening: asyncio.Task[Provisioned] | None = None
        self._place: Provisioned | None = None
        self._started = asyncio.Event()
        self._entering: asyncio.Task[None] | None = None
        self._switching = asyncio.Lock()
        self._marker = ""
        self._found_at: str | None = None
        """The commit at which a checkpoint found the tree, until a tool or another task gets at it."""
        self._entered_since = False
        self._disks = disks_of(state)

    async def equip(self, ground: Groundwork) -> None:
        """Setup gets the public network, so unless the user wrote it, it waits until they approve the plan."""
        state, environment = self._state, ground.environment
        self._ground, self.keepsakes.skills = ground, ground.skills
        repos_setup = environment.source != "user" and (environment.setup or environment.services)
        needs_approval = bool(repos_setup or environment.dockerfile)
        provisional = needs_approval and not state.approved and not state.settings.yes
        if provisional:
            environment = environment.model_copy(update={"setup": [], "services": {}, "dockerfile": None})
        elif self.provisional or (self._granted_since_setup() and not state.work_began):
            await self.discard()
        self._environment, self.provisional = environment, provisional

    async def start(self) -> None:
        """Returns once the sandbox is known to work. What cannot fail the run goes on meanwhile."""
        can_fail = (self._environment.setup or self._environment.services) and self._environment.source != "proposed"
        if can_fail or self._granted_since_setup():  # The planner must not go by a failure that is being mended.
            await self.ready()
        opening, started = self._begin_opening(), asyncio.create_task(self._started.wait())
        try:
            await asyncio.wait([opening, started], return_when=asyncio.FIRST_COMPLETED)
        finally:
            started.cancel()
        if opening.done():
            opening.result()

    async def ready(self) -> Provisioned:
        opening = self._begin_opening()
        return opening.result() if opening.done() else await asyncio.shield(opening)

    async def idle(self) -> bool:
        """Whether the tree is free of unfinished work."""
        await self.ready()
        return not self._marker

    async def holds(self, task: str) -> bool:
        await self.ready()
        return self._marker.partition(" ")[0] == task

    async def enter(self, task: str) -> Sandbox:
        """The sandbox with the task's files: as the task left them, or else as it should find them."""
        place, state = await self.ready(), self._state
        self.browser = self._own_browser
        async with self._switching:
            if self._marker != task:
                held, _, snapshot = self._marker.partition(" ")
                draft = state.draft.draft.commit if state.draft else None
                if held == task or draft or not await self._is_at(state.head):
                    await self._mark(self._marker if held == task else "")
                    await place.workspace.restore(state.head, files=snapshot if held == task else draft)
                await self._mark(task)
                self._found_at = None
            self._entered_since = True
        return place.sandbox

    async def enter_soon(self, task: str) -> None:
        """Gets the task's files ready while the model thinks. If that fails, so will its first tool call."""

        async def quietly() -> None:
            with suppress(AgentError):
                await self.enter(task)

        self._entering = asyncio.create_task(quietly())

    @asynccontextmanager
    async def use(self, task: str, what_for: str) -> AsyncIterator[Sandbox]:
        """The sandbox, for one command or path."""
        sandbox, workspace, self._found_at = await self.enter(task), (await self.ready()).workspace, None
        async with workspace.installing(self._state.head) if INSTALLS.search(what_for) else nullcontext():
            yield sandbox

    async def checkpoint(self, task: str, message: str) -> Checkpoint:
        await self.enter(task)
        workspace = (await self.ready()).workspace
        checkpoint = await workspace.checkpoint(self._state.head, message)
        self._found_at, self._entered_since = workspace.found_at, False
        return checkpoint

    async def lend(self, checkpoint: Checkpoint | None) -> None:
        """Checks are about to run, or with None have run, on the task's files. If we die, it gets its own back."""
        task = self._marker.partition(" ")[0]
        await self._mark(f"{task} {checkpoint.commit}" if checkpoint else task)

    async def show(self, commit: str, *, pristine: bool = True) -> Sandbox:
        """The sandbox with the files of `commit`, in place of any task's that are not on loan."""
        place, self._found_at = await self.ready(), None
        async with self._switching:
            await self._mark(self._marker if " " in self._marker else "")
            await place.workspace.restore(commit, pristine=pristine)
        return place.sandbox

    async def close(self) -> None:
        """Ends the sandbox's processes and keeps its disk."""
        for task in filter(None, (self._entering, self._opening)):
            task.cancel()
            with suppress(asyncio.CancelledError, AgentError):
                await task
        self._entering = self._opening = None
        place, self._place = self._place, None
        if place:
            with suppress(SandboxError):
                await self._own_browser.close()
            await place.sandbox.close()

    async def discard(self) -> None:
        await self.close()
        await discard_disks(self._disks)

    def new_browser(self, sandbox: Sandbox) -> Browser:
        return Browser(sandbox, self._log.store.folder(self._state.id) / "screenshots", self._log.mask, self._progress)

    def _begin_opening(self) -> asyncio.Task[Provisioned]:
        if self._opening is None:
            self._started.clear()
            self._opening = asyncio.create_task(self._open())
        return self._opening

    async def _open(self) -> Provisioned:
        state = self._state
        name = state.id + PROVISIONAL * self.provisional
        self._disks.add(name)
        self._log.record(SandboxOpening())
        place = await provision(
            name,
            state.settings,
            self._environment,
            self.origin,
            self._ground.baseline,
            self.traffic.new_network(),
            progress=self._progress,
            started=self._started.set,
        )
        self._place, self._own_browser = place, self.new_browser(place.sandbox)
        self.renewed_after = len(state.closed) * place.fresh
        self._report(place)
        self.traffic.note()
        await asyncio.gather(self._own_browser.attach(), self.keepsakes.move_into(place.sandbox))
        just_checked_out = place.fresh and not self._environment.services
        self._marker, self._entered_since = "", False
        self._found_at = self._ground.baseline.commit if just_checked_out else None
        if not place.fresh:
            self._marker = (await place.sandbox.call(["cat", self._marker_path(place)])).stdout.decode(errors="replace")
        return place

    def _report(self, place: Provisioned) -> None:
        earlier = self._state.setup
        if place.fresh and not self.provisional and (place.setup.problems or (earlier and earlier.problems)):
            self._log.record(place.setup)
        for text in place.notices:
            self._log.record(Noticed(text=text))
        if self._state.work_began and (hosts := self._granted_since_setup()):
            self._log.record(Noticed(text=TOO_LATE_FOR_SETUP.format(" --allow-host ".join(hosts))))

    def _granted_since_setup(self) -> list[str]:
        refused = self._state.setup.refused if self._state.setup else []
        return [host for host in dict.fromkeys(refused) if self.traffic.has_grants_for([host])]

    async def _is_at(self, commit: str) -> bool:
        """Checks seldom change anything, and looking is quicker than putting the files back."""
        workspace = (await self.ready()).workspace
        return self._found_at == commit and (not self._entered_since or await workspace.is_at(commit))

    async def _mark(self, marker: str) -> None:
        if marker != self._marker:
            place = await self.ready()
            await place.sandbox.write(self._marker_path(place), marker.encode())
            self._marker = marker

    @staticmethod
    def _marker_path(place: Provisioned) -> str:
        return f"{place.sandbox.state_dir}/task"
