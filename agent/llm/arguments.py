"""What litellm is given for one request, with what each provider needs besides."""

import hashlib
import os
from typing import Any

from agent.config import Effort
from agent.llm import constrained
from agent.llm.history import native_messages, signatures_refused
from agent.llm.model import Request
from agent.llm.route import OLLAMA, Route

# Whom OpenAI bills, for a key that could stand for several. Only its own SDK would read these.
OPENAI_ACCOUNT = {
    "OPENAI_ORG_ID": "OpenAI-Organization",
    "OPENAI_ORGANIZATION": "OpenAI-Organization",
    "OPENAI_PROJECT_ID": "OpenAI-Project",
}


def arguments_for(request: Request, route: Route, effort: Effort | None, window: int, as_json: bool) -> dict[str, Any]:
    """`as_json` is for a model with no tool calls of its own."""
    arguments: dict[str, Any] = {"model": route.target, "api_base": route.api_base}
    if as_json:
        arguments["messages"] = constrained.constrained_messages(request)
        arguments["response_format"] = constrained.response_format(request.tools, request.prose)
    else:
        arguments["messages"] = native_messages(request, route)
        # The Responses API is strict unless told otherwise, and then fills in every optional argument.
        loose = {"strict": False} if route.responses else {}
        tools = [{"type": "function", "function": tool.definition | loose} for tool in request.tools]
        arguments["tools"] = tools or None
    # With a fixed thinking budget, Claude insists on a signed block in the turn before.
    needs_signature = route.speaks_anthropic and not route.facts.get("supports_adaptive_thinking")
    if effort and not (needs_signature and signatures_refused(request)):
        arguments["reasoning_effort"] = effort
        if not route.facts and route.provider == "openai":
            # litellm cannot know what a server of the user's own takes.
            arguments["allowed_openai_params"] = ["reasoning_effort"]
    if route.responses:
        arguments |= {"store": False, "include": ["reasoning.encrypted_content"]}
    if route.responses or (route.provider == "openai" and not route.own_server):
        shared = request.cache_key or request.opened.system
        arguments["prompt_cache_key"] = hashlib.sha256(f"{request.opened.role} {shared}".encode()).hexdigest()[:32]
    account = {header: os.environ[name] for name, header in OPENAI_ACCOUNT.items() if os.environ.get(name)}
    if route.provider == "openai" and account:
        arguments["extra_headers"] = account
    if route.provider == "anthropic":
        # Claude may think for longer than an idle connection lasts.
        arguments |= {"stream": True, "stream_options": {"include_usage": True}}
    if route.provider == OLLAMA:
        # Ollama would run with a few thousand tokens, and silently drop the start of a longer prompt.
        arguments["num_ctx"] = window
    return arguments
