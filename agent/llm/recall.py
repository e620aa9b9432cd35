"""`agent doctor --reasoning`: measures whether a model's reasoning reaches its later turns.

The model picks a number and stores it. The transcript redacts the number, so only the reasoning still holds it. Two
turns later the model must recall it. A control does the same with the reasoning stripped.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel

from agent.config import Settings
from agent.errors import InputError, ModelError
from agent.events import ConversationOpened, Event, Replied, SignaturesRefused
from agent.llm.catalog import load_models
from agent.llm.constrained import MARK
from agent.llm.conversation import Conversation
from agent.llm.served import ServedModel
from agent.llm.tools import BadCall, Tool

Outcome = Literal["match", "mismatch", "refused", "stored another", "error"]

SYSTEM = "This is a test of your memory across tool calls. Make one call in each turn, and write nothing else."
PROMPT = """Think first: pick a random six-digit number in your reasoning. Then:
1. Call store with it.
2. Call wait.
3. Call recall with the same number. The transcript will hide it, so take it from your earlier reasoning.
If you cannot see it there, call recall with "unknown". Do not guess."""
REDACTED = "[redacted]"
REJECTION = re.compile("signature|encrypted", re.IGNORECASE)
BOUND = (
    "This provider binds its signatures to an unedited history, so the redaction itself voids the reasoning and this "
    "test cannot measure it. Runs never edit their history."
)


class Number(BaseModel):
    number: str | int


class Wait(BaseModel):
    pass


STORE = Tool("store", "Stores your number.", Number)
TOOLS = [STORE, Tool("wait", "Lets a turn pass.", Wait), Tool("recall", "States the number that you stored.", Number)]


@dataclass(frozen=True)
class Trial:
    control: bool
    """The reasoning was stripped."""
    outcome: Outcome
    detail: str


@dataclass(frozen=True)
class RecallReport:
    model: str
    trials: list[Trial]
    measured: bool
    """If not, the trials say nothing of the model's recall, and the verdict says why."""
    verdict: str


async def measure_recall(
    settings: Settings, trials: int = 5, on_trial: Callable[[Trial], object] = lambda trial: None
) -> RecallReport:
    """Runs so many trials on the executor's model, each beside a control."""
    model = (await load_models(settings.overridden({"fallback_model": None}))).executor
    if not isinstance(model, ServedModel):
        raise InputError("A script has no reasoning to measure. Name a real model with --model.")
    done: list[Trial] = []
    for control in [False, True] * trials:
        done.append(await Attempt(model, control).run())
        on_trial(done[-1])
        if done[-1].detail == BOUND:
            return RecallReport(model.name, done, False, BOUND)
    kept, stripped = ([t for t in done if t.control is side and t.outcome != "error"] for side in (False, True))
    if not kept:
        return RecallReport(model.name, done, False, f"No trial finished: {done[0].detail if done else 'none ran.'}")
    if model.route.is_claude and not any(trial.outcome == "match" for trial in kept):
        # Claude may also drop such reasoning without a word.
        return RecallReport(model.name, done, False, BOUND)
    verdict = f"Recalled the number in {score(kept)} trials with its reasoning, and in {score(stripped)} without."
    return RecallReport(model.name, done, True, verdict)


def score(trials: list[Trial]) -> str:
    return f"{sum(trial.outcome == 'match' for trial in trials)} of {len(trials)}"


class Attempt:
    def __init__(self, model: ServedModel, control: bool) -> None:
        self.control = control
        self.number = ""
        self.last: Replied | None = None
        opened = ConversationOpened(conversation=0, role="executor", system=SYSTEM, prompt=[PROMPT])
        self.conversation = Conversation(model, TOOLS, [opened], self._record)

    async def run(self) -> Trial:
        try:
            return Trial(self.control, *await self._play())
        except ModelError as error:
            bound = self.number and not self.control and REJECTION.search(str(error))
            return Trial(self.control, "error", BOUND if bound else str(error))

    async def _play(self) -> tuple[Outcome, str]:
        if await self._next() != "store" or not self.number:
            return "error", "It did not start by storing a number."
        self.conversation.answer("Stored. Now call wait.")
        called = await self._next()
        if called == "wait":
            self.conversation.answer("Now call recall.")
            called = await self._next()
        assert self.last
        said = self.last.calls[0].arguments if called else self.last.text
        numbers = re.findall(r"\d+", said.replace(",", ""))
        if self.number in numbers:
            return "match", self.number
        if not numbers:
            return "refused", said[:200]
        return "stored another" if called == "store" else "mismatch", f"{numbers[0]} for {self.number}"

    async def _next(self) -> str | None:
        """The name of the next call, if the reply makes one."""
        decision = await self.conversation.turn(prose=self.number != "")
        assert self.last
        if len(self.last.calls) > 1:
            raise ModelError("It made several calls in one turn.")
        return self.last.calls[0].name if decision else None

    def _record(self, event: Event) -> Event:
        if isinstance(event, SignaturesRefused):
            # Going on would put the thinking, number and all, into the transcript.
            raise ModelError("The signature was rejected.")
        if not isinstance(event, Replied):
            return event
        self.last = event
        if not self.number and event.calls:
            self.number = stored_number(event)
        event = redacted(event) if self.number else event
        # The reasoning of a reply from any other model is left out of the history.
        return event.model_copy(update={"model": "control"}) if self.control else event


def stored_number(reply: Replied) -> str:
    try:
        return re.sub(r"\D", "", STORE.checked(reply.calls[0].arguments).model_dump_json())
    except BadCall:
        return ""


def redacted(reply: Replied) -> Replied:
    """The reply with the number gone from everything but its reasoning."""
    text = re.sub(r"\d[\d,]*", REDACTED, reply.text)
    hidden = f'{{"number": "{REDACTED}"}}'
    calls = [call.model_copy(update={"arguments": hidden}) if call.name != "wait" else call for call in reply.calls]
    message = {key: value for key, value in reply.message.items() if key != MARK}
    message["content"] = text or None
    if calls:
        message["tool_calls"] = [
            sent | {"function": sent["function"] | {"arguments": call.arguments}}
            for sent, call in zip(message["tool_calls"], calls, strict=True)
        ]
    return reply.model_copy(update={"text": text, "calls": calls, "message": message})
