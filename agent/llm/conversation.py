"""The tool-call loop. A conversation is append-only, and all that it knows derives from its events."""

import time
from collections.abc import Callable, Sequence
from typing import Any

from pydantic import BaseModel

from agent.errors import ModelError
from agent.events import ConversationEvent, Event, Prompted, Replied, ToolAnswered
from agent.llm.model import Model, Request
from agent.llm.size import Size
from agent.llm.tools import BadCall, Tool, ToolResult, sendable
from agent.records import ToolCall

MOST_UNUSABLE = 5
NO_CALL = "Your reply held no tool call, so nothing happened. Text does nothing, even a call written out. Call one of: "
CUT_OFF = "Your reply was cut off at the output limit. Send less at a time, such as a large file in several parts."


class Conversation:
    def __init__(
        self,
        model: Model,
        tools: Sequence[Tool],
        events: Sequence[ConversationEvent],
        record: Callable[[Any], Any],
        *,
        cache_key: str | None = None,
        earlier_replies: int = 0,
    ) -> None:
        """`events` starts with a ConversationOpened. `record` stores an event and returns it as stored.

        `cache_key` is shared by conversations that start alike. `earlier_replies` is a scripted model's place: how
        many replies the planner, or else the executor and investigators, gave in the run's other conversations.
        """
        self.model = model
        self.id = events[0].conversation
        self.events = list(events)
        self._tools = {tool.name: tool for tool in tools}
        self._store = record
        self._cache_key = cache_key
        self._earlier_replies = earlier_replies
        self._unusable = 0
        self.size = Size(tools, sees_images=model.sees_images)
        for event in events:
            self.size.add(event)

    @property
    def pending(self) -> bool:
        """Whether the last reply has calls that have no result yet."""
        return self._next_call() is not None

    async def turn(self, *, prose: bool = False) -> BaseModel | None:
        """Asks the model, unless calls are pending, and runs the calls in order.

        A call to a tool with no `run` is a decision: its arguments are returned, and it stays pending until `answer`.
        """
        if not self.pending:
            reply = await self._ask(prose)
            if not reply.calls:
                if not prose or not reply.text.strip():
                    self._correct(reply, prose)
                return None
        problems, usable = [], False
        while upcoming := self._next_call():
            reply, index = upcoming
            call = reply.calls[index]
            try:
                tool, arguments = self._checked(call, reply)
            except BadCall as error:
                problems.append(str(error))
                self._answer(call, ToolResult(f"Not run. {error}"), invalid=True)
                continue
            usable, self._unusable = True, 0
            if tool.run is None:
                return arguments
            turn = sum(isinstance(event, Replied) for event in self.events)
            started = time.monotonic()
            result = await tool.run(arguments, f"{self.id}-{turn}-{index}")
            self._answer(call, result, seconds=time.monotonic() - started)
        if not usable:
            self._count_unusable(problems[0])
        return None

    def answer(self, text: str) -> None:
        """Gives the pending decision its result."""
        upcoming = self._next_call()
        assert upcoming, "no decision is pending"
        reply, index = upcoming
        self._answer(reply.calls[index], ToolResult(text))

    def say(self, text: str) -> None:
        self._record(Prompted(conversation=self.id, text=sendable(text)))

    async def _ask(self, prose: bool) -> Replied:
        if isinstance(self.events[-1], Replied):
            # Providers refuse a request that ends with the model's own words.
            self.say("Go on.")
        tools = list(self._tools.values())
        request = Request(self.events, tools, self._record, self.size, prose, self._cache_key, self._earlier_replies)
        reply: Replied = self._record(await self.model.ask(request))
        if reply.finish_reason == "content_filter":
            raise ModelError(f"{reply.model} refused to answer (content filter). {reply.text[:300]}".strip())
        return reply

    def _checked(self, call: ToolCall, reply: Replied) -> tuple[Tool, BaseModel]:
        if reply.finish_reason == "length":
            raise BadCall(CUT_OFF)
        if call.name not in self._tools:
            raise BadCall(f"There is no tool named {call.name[:80]!r}. The tools are: {', '.join(self._tools)}.")
        return self._tools[call.name], self._tools[call.name].checked(call.arguments)

    def _correct(self, reply: Replied, prose: bool) -> None:
        if reply.finish_reason == "length":
            self.say(CUT_OFF)
            self._count_unusable("It was cut off at the output limit.")
        else:
            self.say("Your reply was empty. Answer in words." if prose else f"{NO_CALL}{', '.join(self._tools)}.")
            self._count_unusable("It held no tool call." if reply.text.strip() else "It was empty.")

    def _count_unusable(self, problem: str) -> None:
        self._unusable += 1
        if self._unusable >= MOST_UNUSABLE:
            self._unusable = 0
            raise ModelError(f"{self.model.name} gave {MOST_UNUSABLE} unusable replies in a row. The last: {problem}")

    def _next_call(self) -> tuple[Replied, int] | None:
        answered = 0
        for event in reversed(self.events):
            if isinstance(event, Replied):
                return (event, answered) if answered < len(event.calls) else None
            answered += isinstance(event, ToolAnswered)
        return None

    def _answer(self, call: ToolCall, result: ToolResult, *, invalid: bool = False, seconds: float = 0) -> None:
        self._record(
            ToolAnswered(
                conversation=self.id,
                call_id=call.id,
                tool=call.name,
                text=sendable(result.text),
                images=list(result.images),
                invalid=invalid,
                seconds=seconds,
            )
        )

    def _record(self, event: Event) -> Any:
        stored = self._store(event)
        if isinstance(stored, ConversationEvent):
            self.events.append(stored)
            self.size.add(stored)
        return stored
