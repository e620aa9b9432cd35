"""A child's question parks that child alone."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass

from agent.events import Asked
from agent.runner.run import Run
from agent.runner.state import RunState
from agent.workflow.budget import Seat
from agent.workflow.state import Call


class Questions:
    def __init__(self, run: Run, on_question: Callable[[], None]) -> None:
        self._person, self._on_question = run.surroundings.person, on_question
        self._one_at_a_time = asyncio.Lock()
        self.unanswered: dict[str, str] = {}
        """By child: the questions that nobody here can answer."""

    async def put(self, call: Call, question: Asked) -> str:
        """Waits for the person at hand. An answer by the child's inbox cancels this."""
        if self._person:
            async with self._one_at_a_time:
                named = question.model_copy(update={"question": f"({call.name}) {question.question}"})
                if (answer := await self._person.answer(named)) is not None:
                    return answer
        self.unanswered[call.id] = question.question
        self._on_question()
        try:
            return await asyncio.Future()
        finally:
            del self.unanswered[call.id]


@dataclass(frozen=True)
class Asker:
    """The person, as one child knows them. It gives up its seat while it waits."""

    questions: Questions
    call: Call
    seat: Seat

    async def review(self, _state: RunState) -> None:
        """The user approves the workflow, and not each child's plan."""

    async def answer(self, question: Asked) -> str:
        self.seat.leave()
        return await self.questions.put(self.call, question)
