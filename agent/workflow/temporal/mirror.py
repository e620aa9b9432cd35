"""Keeps the coordinator's store and `origin` in step with a child's trail, so that every view of it just works."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from agent import events
from agent.errors import GitError
from agent.runner.ownership import Watcher
from agent.runner.result import result_of
from agent.runner.run import Run
from agent.runner.state import RunState
from agent.store import RunLog
from agent.workflow.temporal.courier import Courier
from agent.workflow.temporal.trail import Trail, common_start, replace_run, store_copy


class Mirror:
    def __init__(self, run: Run, courier: Courier, child: str, watcher: Watcher) -> None:
        self.state, self.trail = RunState(child, []), Trail(courier.remote, child)
        self._run, self._store, self._courier, self._watcher = run, run.log.store, courier, watcher
        self._origin = courier.remote.origin
        self._ledger = self._origin.ledger(child)
        self._news: list[events.Event] = []

    @asynccontextmanager
    async def owning(self) -> AsyncIterator[None]:
        """Makes this process the child's owner, as far as other commands can tell. Raises RunBusy."""
        child = self.state.id
        with RunLog(self._store, child) as log:
            async with self._courier.turnstile:
                ours, theirs = log.read(), await self.trail.read(self._courier.trail_of(child))
            same = common_start(ours, theirs)
            if ours[same:]:
                # With no owner, a person's request was recorded here. Only a worker may record it, so it is posted.
                requests = [*map(_as_request, ours[same:]), *(request for _, request in self._store.inbox(child))]
                with self._store.transaction():
                    replace_run(self._store, child, ours[:same])
                    for request in filter(None, requests):
                        self._store.post(child, request)
            self.state, self._news = RunState(child, ours[:same]), theirs[same:]
            await self.follow()
            yield

    async def follow(self) -> None:
        """It may be cancelled, and called again."""
        if self._news or self._courier.trail_of(self.state.id) != self.trail.tip:
            async with self._courier.turnstile:
                self._news += await self.trail.read(self._courier.trail_of(self.state.id))
                await self._take_in_news()

    async def _take_in_news(self) -> None:
        await self._copy_ledger()
        news = [await self._delivered(event) if isinstance(event, events.Delivered) else event for event in self._news]
        self._news = []
        with self._store.transaction():
            self._store.set_result(self.state.id, None)
            for event in news:
                store_copy(self._store, self.state.id, event)
        for event in news:
            self.state.apply(event)
            self._watcher(self.state, event)
        if self.state.halted:
            self._store.set_result(self.state.id, result_of(self.state).model_dump_json())

    async def _copy_ledger(self) -> None:
        """Repeats the child's pushes on the workflow's own `origin`."""
        if not (pages := self.trail.ledger):
            return
        self._ledger.folder.mkdir(parents=True, exist_ok=True)
        for kind in pages.keys() - {"pushed"}:
            (self._ledger.folder / kind).write_bytes(pages[kind])
        rows = pages.get("pushed", b"").decode(errors="replace").split("\n")[:-1]
        for old, new, ref in (row.split(" ") for row in rows[len(self._ledger.pushes) :]):
            name = await self._push(ref.removeprefix("refs/heads/"), old, new if int(new, 16) else None)
            with (self._ledger.folder / "pushed").open("a", encoding="utf-8") as page:
                page.write(f"{old} {new} refs/heads/{name}\n")

    async def _push(self, name: str, old: str, new: str | None) -> str:
        """Two workers can each accept a push to one branch. The later one is then kept under another name."""
        origin = self._origin
        tip = (await origin.branches()).get(name)
        if tip in (None, old) or (tip and new and await origin.is_ancestor(tip, new)):
            with suppress(GitError):  # which a branch named like a folder of branches gets
                await origin.private.git("update-ref", *_move(f"refs/heads/{name}", tip, new))
                return name
        elif tip and new and await origin.is_ancestor(new, tip):
            return name
        aside = self._aside(name)
        await origin.set_branch(aside, new)
        if new:
            self._run.notice(f"Another child had pushed {name}, so what {self.state.id} pushed there is on {aside}.")
        return aside

    def _aside(self, name: str) -> str:
        return f"agent/{self.state.id}-{name.replace('/', '-')}"

    async def _delivered(self, event: events.Delivered) -> events.Delivered:
        if event.branch == f"agent/{self.state.id}":
            await self._origin.set_branch(event.branch, event.commit)
        elif event.branch and self._ledger.pushed.get(aside := self._aside(event.branch)) == event.commit:
            return event.model_copy(update={"branch": aside})
        return event


def _move(ref: str, tip: str | None, new: str | None) -> list[str]:
    """The arguments that move a ref only if it still stands at `tip`."""
    return [ref, new, tip or ""] if new else ["-d", ref, tip or ""]


def _as_request(event: events.Event) -> events.Event | None:
    if isinstance(event, events.PlanRevised):
        return events.EditRequested(plan=event.plan)
    return event if isinstance(event, events.Answered | events.Told) else None
