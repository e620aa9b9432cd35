"""One pass over the script, from its top: each call is replayed from the journal or given to a child."""

import asyncio
import heapq
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from agent.errors import InputError, explain
from agent.llm import check_schema
from agent.runner.run import Parked, Run
from agent.runner.ticket import clean_ticket, title_of
from agent.workflow import events
from agent.workflow.children import Children
from agent.workflow.journal import Asked, Journal
from agent.workflow.link import ScriptLink
from agent.workflow.state import Call, WorkflowState

LONGEST_LOG_LINE = 20_000
MOST_OFFERED = 64


@dataclass(frozen=True)
class Ending:
    error: str | None
    output: Any
    dropped: int
    """The items of a `pipeline` or `parallel` whose failure the script did not catch."""


def checked_request(arguments: dict[str, Any], *, registered: bool) -> events.Request:
    """Raises InputError, which the script gets as a ValueError at the call."""
    if not registered:
        raise InputError("`await register_workflow({...})` must come before the first `agent()`.")
    try:
        request = events.Request.model_validate(arguments)
    except ValidationError as error:
        raise InputError(f"Bad call of agent(): {explain(error)}.") from None
    clean_ticket(request.prompt, "The prompt")
    if request.output_schema is not None:
        check_schema(request.output_schema)
    if request.shared and request.base:
        raise InputError("A shared agent works in the script's tree, so it takes no `base`.")
    return request


class Coordinator:
    """It acts only while the script is idle, and hands over one result at a time, in the order of their ends."""

    def __init__(self, run: Run, state: WorkflowState, link: ScriptLink) -> None:
        self._run, self._state, self._link = run, state, link
        self._changed = asyncio.Event()
        self.children = Children(run, state, self._changed.set)
        self._journal = Journal(state, self.children.branches.fetched_from)
        self._undecided: dict[int, Asked] = {}
        self._working: dict[int, asyncio.Task[None]] = {}
        self._due: list[tuple[int, int, Call]] = []
        self._offered: list[tuple[int, int, Call]] = []
        self._held_back: Parked | None = None
        self._last_shared: list[str] = []
        self._idle_after: int | None = None
        self._dropped = 0
        self._fault: BaseException | None = None

    async def play(self) -> Ending:
        listening = asyncio.create_task(self._listen())
        listening.add_done_callback(lambda _: self._changed.set())
        try:
            while True:
                await self._changed.wait()
                self._changed.clear()
                if self._fault:
                    raise self._fault
                if listening.done():
                    return listening.result()
                if self._idle_after == self._link.sent:
                    await self._advance()
        finally:
            tasks = [listening, *self._working.values()]
            for task in tasks:
                if not task.cancelling():  # A second time would cut short the child's delivery.
                    task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def _listen(self) -> Ending:
        record, branches = self._run.log.record, self.children.branches
        async for message in self._link.messages():
            match message:
                case {"idle": int(received), "declined": list(numbers)}:
                    for due in [due for due in self._offered if due[1] in numbers]:
                        self._offered.remove(due)
                        heapq.heappush(self._due, due)
                    self._idle_after = received
                    self._changed.set()
                case {"call": int(number), "request": dict(arguments)}:
                    self._idle_after = None
                    try:
                        request = checked_request(arguments, registered=self._state.metadata is not None)
                        self._undecided[number] = Asked(
                            number, request, branches.newest, branches.newest_named(request)
                        )
                    except InputError as error:
                        await self._link.reply(number, error=str(error), refused=True)
                case {"cancel": int(number)}:
                    self._undecided.pop(number, None)
                    if task := self._working.get(number):
                        task.cancel()
                case {"register": dict(metadata)}:
                    record(events.Registered(metadata=metadata))
                case {"log": str(text)}:
                    record(events.Logged(text=text[:LONGEST_LOG_LINE]))
                case {"dropped": str(reason)}:
                    self._dropped += 1
                    record(events.Logged(text=f"An item was dropped. {reason}"))
                case {"ended": error}:
                    return Ending(error and str(error)[-LONGEST_LOG_LINE:], message.get("output"), self._dropped)
        raise AssertionError("the last message is always `ended`")

    async def _advance(self) -> None:
        while await self._decide(any_label=False) or await self._decide(any_label=True):
            pass  # A record that was claimed may be what another built on.
        # A record that does not stand yet may, once the results that came before it have been handed over.
        if not self._due:
            for asked in self._still_undecided():
                await self._start_anew(asked)
        if self._due:
            await self._hand_over(*heapq.heappop(self._due)[1:])
        elif self._idle_after == self._link.sent and not self._undecided:
            self._park_if_all_wait()

    async def _decide(self, *, any_label: bool) -> bool:
        """Returns whether any call found its record."""
        claimed = False
        for asked in self._still_undecided():
            next_due = self._due[0][0] if self._due else math.inf
            if call := self._journal.claim(asked, any_label=any_label, replayed_up_to=next_due):
                self._reuse(asked, call)
                claimed = True
            elif not self._journal.may_have(asked):
                await self._start_anew(asked)
        return claimed

    def _still_undecided(self) -> Iterator[Asked]:
        """The script may cancel a call while an earlier one is being started."""
        return (asked for asked in list(self._undecided.values()) if asked.number in self._undecided)

    def _reuse(self, asked: Asked, call: Call) -> None:
        self._run.log.record(events.CallReused(call=call.id, label=asked.request.label, phase=asked.request.phase))
        self._take_up(asked, call)

    async def _start_anew(self, asked: Asked) -> None:
        state, request, children = self._state, asked.request, self.children
        self._journal.starts_anew(asked)
        if (most := state.settings.max_agents) and len(state.current) >= most:
            reason = f"Tried {most} agents. To go on, give a higher limit: agent resume {state.id} --max-agents …"
            self._held_back = Parked("stopped", reason)
            self._undecided.pop(asked.number, None)
            return
        try:
            repo = await children.repos.named(request.repos)
            if repo and request.shared:
                raise InputError("A shared agent works in the script's tree, so it takes no other repo.")
            await children.repos.site(repo)
            base, built_on = await children.branches.start_for(repo, request.base)
        except InputError as error:
            self._undecided.pop(asked.number, None)
            await self._link.reply(asked.number, error=str(error), refused=True)
            return
        made = events.CallMade(
            call=f"{state.id}-{len(state.calls) + 1}",
            key=asked.key,
            title=title_of(request.prompt),
            label=request.label,
            phase=request.phase,
            repo=repo,
            shared=request.shared,
            base=base,
            built_on=self._last_shared if request.shared else built_on,
        )
        if asked.number in self._undecided:
            self._take_up(asked, state.calls[self._run.log.record(made).call])

    def _take_up(self, asked: Asked, call: Call) -> None:
        self._undecided.pop(asked.number, None)
        if call.made.shared:
            self._last_shared = [call.id]
        if call.replayed:
            heapq.heappush(self._due, (call.ended_at, asked.number, call))
        else:
            task = self._working[asked.number] = asyncio.create_task(self.children.work(call, asked.request))
            task.add_done_callback(lambda _: self._note_end(asked.number, call))

    def _note_end(self, number: int, call: Call) -> None:
        task = self._working.pop(number)
        if not task.cancelled():
            if (error := task.exception()) is None:
                heapq.heappush(self._due, (call.ended_at, number, call))
            elif isinstance(error, Parked):
                self._held_back = error
            else:
                self._fault = error
        self._changed.set()

    async def _hand_over(self, number: int, call: Call) -> None:
        assert call.ended
        if call.replayed:
            await self.children.bring_back(call, call.ended.traces)
        offers = [{"call": later, **_answer(recorded)} for _, later, recorded in self._offer_more()]
        await self._link.reply(number, **_answer(call), offers=offers)

    def _offer_more(self) -> list[tuple[int, int, Call]]:
        """The next results, which spares a replay a round trip for each. The more were taken, the more are offered."""
        most = 0 if self._undecided else min(2 * len(self._offered) + 1, MOST_OFFERED)
        self._offered = []
        while self._due and len(self._offered) < most and _is_only_a_result(self._due[0][2]):
            self._offered.append(heapq.heappop(self._due))
        return self._offered

    def _park_if_all_wait(self) -> None:
        unanswered = self.children.questions.unanswered
        if len(self._working) > len(unanswered):
            return
        if unanswered:
            raise Parked("waiting", next(iter(unanswered.values())))
        if self._held_back:
            raise self._held_back


def _is_only_a_result(call: Call) -> bool:
    return bool(call.replayed and call.ended and not call.ended.traces.branches and not call.ended.traces.files)


def _answer(call: Call) -> dict[str, Any]:
    assert call.ended
    if call.status == "done":
        return {"value": call.ended.value}
    return {"error": f"{call.name} ({call.id}) failed: {call.ended.error}", "refused": False}
