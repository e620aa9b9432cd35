"""A model that a provider or a local server serves: what is learnt about it, and what is done when it fails."""

import time
from contextlib import nullcontext
from urllib.parse import urlsplit

from agent.config import Effort, Settings
from agent.errors import AgentError, ContextOverflow, InputError, ModelError, ModelUnavailable
from agent.events import ModelRetried, Replied, SignaturesRefused
from agent.llm import constrained
from agent.llm.arguments import arguments_for
from agent.llm.billing import usage_of
from agent.llm.failures import Failure, Kind
from agent.llm.history import signatures_refused
from agent.llm.model import Model, Request
from agent.llm.pacing import one_ahead, with_retries
from agent.llm.reasoning import has_anthropic_signature, settled
from agent.llm.replies import replied
from agent.llm.route import OLLAMA, Route
from agent.llm.tokens import count_tokens
from agent.llm.tools import compact_json
from agent.llm.transport import Completion, complete

DEFAULT_WINDOW = 128_000
OLLAMA_WINDOW = 32_768
REST_SECONDS = 300
REPLIES_WITHOUT_A_CALL = 3


class ServedModel(Model):
    def __init__(
        self, route: Route, settings: Settings, effort: Effort | None, fallback: ServedModel | None = None
    ) -> None:
        self.route = route
        self.settings = settings
        self.effort = effort
        self.fallback = fallback
        self.name = route.name
        usual_window = OLLAMA_WINDOW if route.provider == OLLAMA else DEFAULT_WINDOW
        self.window = settings.context_window or route.facts.get("max_input_tokens") or usual_window
        self.sees_images = route.sees_images
        self.price = settings.prices.get(route.name) or settings.prices.get(route.model)
        self.priced = self.price is not None or route.listed_price
        self.native_calls: bool | None = route.facts.get("supports_function_calling") or None
        """None until the model has shown whether it has tool calls of its own."""
        self._key = {"api_key": "none"} if route.missing_keys else {}
        self._has_answered = False
        self._resting_until = 0.0

    async def ask(self, request: Request) -> Replied:
        if self.fallback is None or not self._is_resting(request):
            try:
                return await self._ask_adapting(request)
            except Failure as failure:
                error = self._error(failure)
                if self.fallback is None or isinstance(error, InputError | ContextOverflow):
                    raise error from failure
                request.record(ModelRetried(model=self.name, reason=f"{failure}. Using {self.fallback.name}", wait=0))
                self._resting_until = time.monotonic() + REST_SECONDS
        try:
            return await self.fallback.ask(request)
        except InputError as error:
            raise ModelUnavailable(f"{self.name} failed, and so did its fallback. {error}") from error

    def _is_resting(self, request: Request) -> bool:
        """A conversation stays with the fallback, since each change of model loses the reasoning so far."""
        taken_over = any(reply.model != self.name for reply in request.replies[-1:])
        return bool(self._resting_until) and (taken_over or time.monotonic() < self._resting_until)

    async def _ask_adapting(self, request: Request) -> Replied:
        """Two refusals can be met by asking in another way, each of them once."""
        self._learn_from(request.replies)
        as_json = self.native_calls is False and bool(request.tools)
        try:
            completion = await self._send(request, as_json)
        except Failure as failure:
            if failure.kind is Kind.SIGNATURE and self._sent_anthropic_signature(request):
                request.record(SignaturesRefused(conversation=request.opened.conversation))
            elif failure.kind is Kind.NO_TOOLS and request.tools and not as_json:
                self.native_calls = False
            else:
                raise
            return await self._ask_adapting(request)
        self._has_answered = True
        if completion.message.get("tool_calls"):
            self.native_calls = True
        if as_json and not self.native_calls:
            message = constrained.with_call(completion.message)
        else:
            message = settled(completion.message, room_for_one=self.route.room_for_one_signature)
        usage = usage_of(completion.response, self.route, self.price)
        reply = replied(request, self.name, message, completion.finish_reason, usage)
        if self.native_calls is None and not request.prose and tools_were_dropped(request, reply):
            self.native_calls = False
        return reply

    def _learn_from(self, replies: list[Replied]) -> None:
        for reply in replies if self.native_calls is None else ():
            if reply.model == self.name and reply.calls:
                self.native_calls = constrained.MARK not in reply.message

    def _sent_anthropic_signature(self, request: Request) -> bool:
        own = [reply.message for reply in request.replies if reply.model == self.name]
        return not signatures_refused(request) and any(map(has_anthropic_signature, own))

    async def _send(self, request: Request, as_json: bool) -> Completion:
        route, opened = self.route, request.opened
        arguments = arguments_for(request, route, self.effort, self.window, as_json) | self._key
        warms_cache = route.is_claude and not request.replies

        async def attempt() -> Completion:
            async with one_ahead((route.target, opened.system)) if warms_cache else nullcontext(lambda: None) as start:
                return await complete(arguments, self.route, self.settings.model_timeout, start)

        def notify(failure: Failure, wait: float) -> None:
            request.record(ModelRetried(model=self.name, reason=str(failure), wait=wait))

        return await with_retries(attempt, (route.provider, route.api_base), self.settings.model_retries, notify)

    def _error(self, failure: Failure) -> AgentError:
        # Once the model has answered, its name and key were right, and the run should wait instead of ending.
        setup_error = ModelUnavailable if self._has_answered else InputError
        match failure.kind:
            case Kind.TOO_LONG:
                self.window = min(self.window, failure.window or self.window)
                return ContextOverflow(f"{self.name} refused the request as too long: {failure}.", failure.window)
            case Kind.KEY:
                key = f"{self.route.provider.upper()}_API_KEY"
                return setup_error(f"{self.name} refused the key: {failure}. Export a valid {key}.")
            case Kind.UNKNOWN_MODEL:
                fix = "Check --model and --api-base" if self.route.api_base else "Check the name given to --model"
                return setup_error(f"{self.name} was not found: {failure}. {fix}.")
            case Kind.QUOTA:
                return ModelUnavailable(f"The quota for {self.name} is spent: {failure}.")
            case Kind.PASSING:
                place = f" at {urlsplit(self.route.api_base).netloc.rpartition('@')[2]}" if self.route.api_base else ""
                return ModelUnavailable(f"{self.name}{place} is not answering: {failure}.")
        return ModelError(f"{self.name} refused the request: {failure}.")


def tools_were_dropped(request: Request, reply: Replied) -> bool:
    """Some servers silently leave out the tools when a model's template has no place for them."""
    if reply.calls or not reply.text.strip() or not request.tools:
        return False
    replies = [*request.replies, reply]
    if len(replies) >= REPLIES_WITHOUT_A_CALL and not any(earlier.calls for earlier in replies):
        return True
    # The size of the request, as the server counted it, often gives that away at once.
    tools = count_tokens(compact_json([tool.definition for tool in request.tools]))
    rest = request.size.tokens - tools
    return len(replies) == 1 and 0.9 * rest < (reply.usage.input_tokens or 0) < rest + tools / 2
