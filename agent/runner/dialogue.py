"""Carries one role from its opening to its next decision, within the limits and its token budget."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from pydantic import BaseModel

from agent import events
from agent.errors import ContextOverflow
from agent.llm import Conversation, Model, Tool
from agent.memory.briefing import Briefing
from agent.memory.layers import Opening, Shares
from agent.memory.working import hand_over_note
from agent.runner.brief import conditions
from agent.runner.limits import check_limits
from agent.runner.people import ask_about_hosts
from agent.runner.run import Parked, Run

HAND_OVER = (
    "This conversation is full, and a new one will go on from your note. Reply in plain text, with no tool call: "
    "what is done, what you learned (paths, names, commands), and what is left."
)
SMALLEST_BUDGET = 1000


def budget_for(run: Run, role: events.Role, model: Model) -> int:
    settings = run.state.settings
    return min(settings.planner_tokens if role == "planner" else settings.step_tokens, model.window // 2)


@dataclass
class Dialogue:
    run: Run
    role: events.Role
    model: Model
    tools: Callable[[Shares], Sequence[Tool]]
    opening: Callable[[Briefing], Opening]
    step: str | None = None
    between_turns: Callable[[Conversation], BaseModel | None] = lambda _: None
    """Looks at the conversation before each request, and may decide in the model's place."""
    aside: str = ""
    """Something to tell the model before its next request."""

    def __post_init__(self) -> None:
        self.shares = Shares(budget_for(self.run, self.role, self.model))
        self._conversation: Conversation | None = None
        self._refused_size: int | None = None

    async def decision(self) -> BaseModel:
        while True:
            if self.role not in self.run.state.open:
                self._mind_the_run()
                self._open()
            conversation = self._current()
            if not conversation.pending:
                if forced := self.between_turns(conversation):
                    return forced
                if self._hand_over(conversation):
                    continue
                self._mind_the_run()
                await self._pass_on_news(conversation)
                if self.run.surroundings.before_request:
                    await self.run.surroundings.before_request()
            try:
                decision = await conversation.turn(prose=_asked_for_note(conversation.events[-4:]))
            except ContextOverflow as overflow:
                self._shrink(conversation, overflow)
                continue
            if decision is not None:
                return decision

    def answer(self, text: str) -> None:
        """Gives the last decision its result, so that the conversation goes on."""
        self._current().answer(text)

    def briefing(self) -> Briefing:
        return self.run.briefing(self.shares, self.run.state.hand_overs.get(self.role, ""))

    def _current(self) -> Conversation:
        state = self.run.state
        recorded = state.open[self.role]
        if self._conversation is None or self._conversation.id != recorded[0].conversation:
            planning = self.role == "planner"
            earlier = [talk for number, talk in state.talks.items() if number != recorded[0].conversation]
            self._conversation = Conversation(
                self.model,
                self.tools(self.shares),
                list(recorded),
                self.run.log.record,
                earlier_replies=sum(talk.turns for talk in earlier if (talk.role == "planner") == planning),
                cache_key=state.started.parent or state.id,
            )
        return self._conversation

    def _open(self) -> None:
        state = self.run.state
        while True:
            system, prompt, layers = self.opening(self.briefing())
            if self._refused_size is None or sum(layers.values()) < self._refused_size:
                break
            self._halve_budget()
        opened = events.ConversationOpened(
            conversation=len(state.talks) + 1,
            role=self.role,
            step=self.step,
            system=system,
            prompt=prompt,
            layers=layers,
        )
        self.run.log.record(opened)
        self._refused_size = None

    def _mind_the_run(self) -> None:
        self.run.read_inbox()
        check_limits(self.run)

    async def _pass_on_news(self, conversation: Conversation) -> None:
        state = self.run.state
        if self.aside:
            conversation.say(self.aside)
            self.aside = ""
        if state.wanted and self.role != "planner":
            conversation.say(await ask_about_hosts(self.run))
        told = _told(conversation.events)
        if changed := [line for line in conditions(state) if self.run.log.mask(line) not in told]:
            conversation.say("\n".join(changed))
        if unheard := state.messages[state.heard[self.role] :]:
            conversation.say("From the user:\n" + "\n\n".join(unheard))
            self.run.log.record(events.Relayed(role=self.role))

    def _hand_over(self, conversation: Conversation) -> bool:
        """Asks a full conversation for its note, and closes it once it has had a turn to give one."""
        opened, budget = conversation.events[0], self.shares.budget
        assert isinstance(opened, events.ConversationOpened)
        # There must be room for one more result and the note, and a long ticket must leave room to work.
        full = max(budget - self.shares.observation_bytes // 3 - 300, sum(opened.layers.values()) + budget // 2)
        if conversation.size.is_under(full) or not any(isinstance(e, events.Replied) for e in conversation.events):
            return False
        if not _asked_for_note(conversation.events):
            conversation.say(HAND_OVER)
            return False
        replies = [event for event in _since_request_for_note(conversation.events) if isinstance(event, events.Replied)]
        if replies:
            self._close(conversation, replies[0].text)
        return bool(replies)

    def _shrink(self, conversation: Conversation, overflow: ContextOverflow) -> None:
        opened = conversation.events[0]
        assert isinstance(opened, events.ConversationOpened)
        self.shares = Shares(min(self.shares.budget, conversation.size.tokens, overflow.window or self.shares.budget))
        if not any(isinstance(event, events.Replied) for event in conversation.events):
            self._refused_size = sum(opened.layers.values())
        self._close(conversation, "")
        self._halve_budget()

    def _halve_budget(self) -> None:
        if self.shares.budget <= SMALLEST_BUDGET:
            reason = f"{self.model.name} refuses even the smallest request as too long."
            raise Parked("stopped", f"{reason} Resume with a model that has a larger context window.")
        self.shares = Shares(max(SMALLEST_BUDGET, self.shares.budget // 2))

    def _close(self, conversation: Conversation, words: str) -> None:
        words = words or self.run.state.hand_overs.get(self.role, "")
        note = hand_over_note(conversation.events, words, self.shares.news)
        self.run.log.record(events.HandedOver(role=self.role, note=note))


def _told(recorded: Sequence[events.Event]) -> str:
    opened = recorded[0]
    assert isinstance(opened, events.ConversationOpened)
    return "\n".join([*opened.prompt, *(event.text for event in recorded if isinstance(event, events.Prompted))])


def _asked_for_note(recorded: Sequence[events.Event]) -> bool:
    return any(isinstance(event, events.Prompted) and event.text == HAND_OVER for event in recorded)


def _since_request_for_note(recorded: Sequence[events.Event]) -> Sequence[events.Event]:
    return recorded[next(place for place in range(len(recorded)) if _asked_for_note([recorded[place]])) :]
