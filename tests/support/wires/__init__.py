"""Strict loopback stand-ins for the four wire formats, all driven by one wire-neutral policy.

    with Anthropic(lambda request: call("shell", command="ls")) as server:
        ...  # use server.model and server.url; afterwards read server.requests and server.refusals

Each adds signed reasoning to its replies. It refuses a dropped or altered signature, an edited history and a call
without its result. They follow the providers' documents, and are no proof that a provider accepts a request.
"""

from tests.support.wires.anthropic import Anthropic
from tests.support.wires.chat import Chat, DeepSeek, Gateway, OpenRouter
from tests.support.wires.gemini import Gemini
from tests.support.wires.responses import Responses
from tests.support.wires.view import Call, Raw, Reply, Request, call, in_order, refuse, say

SIGNING_WIRES = [Anthropic, Responses, Gemini, OpenRouter, DeepSeek, Gateway]

__all__ = [
    "SIGNING_WIRES",
    "Anthropic",
    "Call",
    "Chat",
    "DeepSeek",
    "Gateway",
    "Gemini",
    "OpenRouter",
    "Raw",
    "Reply",
    "Request",
    "Responses",
    "call",
    "in_order",
    "refuse",
    "say",
]
