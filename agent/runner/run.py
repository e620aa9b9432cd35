"""What the stages of a run share."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from agent.events import Asked, Event, Noticed, Status, StopRequested
from agent.llm import Models, Tool
from agent.memory.briefing import Briefing
from agent.memory.knowledge import select_knowledge
from agent.memory.layers import Shares
from agent.runner.brief import brief
from agent.runner.checker import Checker
from agent.runner.groundwork import Groundwork
from agent.runner.ownership import Watcher
from agent.runner.requests import accept_posted
from agent.runner.state import RunState
from agent.runner.workbench import Workbench
from agent.store import RunLog


class Person(Protocol):
    """Someone who is there to be asked. Either method gives None to leave the run waiting."""

    async def review(self, state: RunState) -> Event | None:
        """An approval, an edit, or a request for changes in words."""

    async def answer(self, question: Asked) -> str | None: ...


@dataclass(frozen=True)
class Surroundings:
    """What the caller hands down to a run."""

    person: Person | None = None
    progress: Callable[[str], None] = lambda _: None
    """Hears of slow work that leaves no event, such as building an image."""
    plan_only: bool = False
    tools: Sequence[Tool] = ()
    before_request: Callable[[], Awaitable[None]] | None = None
    """Runs before each model request, and may raise Parked."""
    child_watcher: Watcher | None = None
    ground: Groundwork | None = None
    bench: Callable[[RunLog, RunState, Callable[[str], None]], Workbench] | None = None


class Parked(Exception):
    """Unwinds a run that cannot go on until a person acts."""

    def __init__(self, status: Status, reason: str) -> None:
        super().__init__(reason)
        self.status = status


@dataclass
class Run:
    log: RunLog
    state: RunState
    surroundings: Surroundings
    bench: Workbench
    checker: Checker
    request_accepted: asyncio.Event = field(default_factory=asyncio.Event)
    models: Models = field(init=False)
    ground: Groundwork = field(init=False)

    def notice(self, *texts: str) -> None:
        for text in texts:
            if text not in self.state.notices:
                self.log.record(Noticed(text=text))

    def read_inbox(self) -> None:
        """Takes what other processes have asked of the run."""
        if requests := accept_posted(self.log, self.state, at_work=True):
            self.request_accepted.set()
            self.bench.traffic.update_grants()
        if any(isinstance(request, StopRequested) for request in requests):
            raise Parked("stopped", "Stopped on request.")

    def briefing(self, shares: Shares, hand_over: str) -> Briefing:
        state = self.state
        budget = min(state.settings.knowledge_tokens, shares.knowledge)
        selection = select_knowledge(
            self.ground.knowledge,
            "\n".join([state.started.ticket, *state.messages]),
            tags=state.settings.tags,
            files=self.ground.files,
            budget=budget,
        )
        if selection.left_out:
            self.notice(selection.omission())
        return Briefing(
            shares=shares,
            repo=brief(self.ground, state, shares),
            ticket=state.started.ticket,
            knowledge=selection.render(),
            messages=state.messages,
            plan=state.plan,
            memory=state.memory,
            hand_over=hand_over,
            transcripts=self.bench.keepsakes.folder("steps"),
            scratchpad=self.bench.keepsakes.folder("scratchpad"),
        )
