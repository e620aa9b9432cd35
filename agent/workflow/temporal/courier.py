"""The coordinator's dealings with the remote. However many children there are, one push and one fetch serve all."""

import asyncio
from contextlib import suppress

from agent.errors import GitError
from agent.masking import Masker
from agent.runner.groundwork import Groundwork
from agent.workflow.state import WorkflowState
from agent.workflow.temporal.parcels import ORDER_FILE, Letter, RemoteOrder, pack_ground, read_order
from agent.workflow.temporal.remote import DRAFTS, Batched, Remote, order_ref, trail_ref

GIT_AT_ONCE = 8


class Courier:
    def __init__(self, remote: Remote, state: WorkflowState, mask: Masker) -> None:
        self.remote, self._state, self._mask = remote, state, mask
        self.receive = Batched(self._receive)
        self.turnstile = asyncio.Semaphore(GIT_AT_ONCE)
        """Keeps a thousand children with news from starting a thousand git processes."""
        self._push = Batched(self._publish)
        self._copies: dict[str, str] = {}
        self._unsent: dict[str, str | None] = {}
        self._branches: dict[str, str] | None = None
        self._out: set[str] = set()
        self._ground: str | None = None
        self._packing = asyncio.Lock()

    @property
    def has_pushed(self) -> bool:
        return self._branches is not None

    def trail_of(self, child: str) -> str | None:
        return self._copies.get(trail_ref(child))

    async def letters_to(self, child: str) -> list[Letter]:
        """Those that an earlier pass has sent."""
        if not (commit := self._copies.get(order_ref(child))):
            return []
        async with self.turnstile:
            return (await read_order(self.remote.origin, commit)).letters

    async def packed(self, ground: Groundwork) -> str:
        async with self._packing:
            self._ground = self._ground or await pack_ground(self.remote, ground, self._mask)
        return self._ground

    async def send(self, child: str, order: RemoteOrder) -> None:
        files = {ORDER_FILE: self._mask(order.model_dump_json()).encode()}
        async with self.turnstile:
            commit = await self.remote.commit(f"{DRAFTS}{child}", files, None, [order.ground, order.commit])
        self._unsent[order_ref(child)] = commit
        self._out.add(child)
        await self._push()

    async def restore(self, children: list[str]) -> None:
        """Puts back the trails that the remote has lost, as to `agent clean` or a change of `--remote`."""
        _, copies = await self.remote.local_refs()
        if trails := {ref: copies[ref] for ref in map(trail_ref, children) if ref in copies}:
            with suppress(GitError):  # The lease refuses those that it still has.
                await self.remote.advance(trails, expected=None)
        await self.receive()

    async def _receive(self) -> None:
        await self.remote.fetch(["children/*"])
        branches, self._copies = await self.remote.local_refs()
        if self._out and branches != self._branches:
            await self._push()

    async def _publish(self) -> None:
        # Every fetch lists every ref, so those of a call whose end is in the journal go.
        for child in [child for child in self._out if self._state.calls[child].ended]:
            self._out.remove(child)
            self._unsent |= {order_ref(child): None, trail_ref(child): None}
        sending, branches = dict(self._unsent), (await self.remote.local_refs())[0]
        await self.remote.publish(sending)
        self._branches = branches
        self._unsent = dict(self._unsent.items() - sending.items())
