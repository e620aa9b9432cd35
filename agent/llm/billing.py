"""What a reply used and cost. What is not known is None, never zero."""

from typing import Any

from agent.config import Price
from agent.llm.library import litellm
from agent.llm.route import Route
from agent.records import Usage

UNKNOWN = Usage(input_tokens=None, cached_tokens=None, output_tokens=None, cost_usd=None)
CACHE_WRITE_RATE = 1.25


def usage_of(response: Any, route: Route, price: Price | None) -> Usage:
    usage = getattr(response, "usage", None)
    # litellm fills in zeros where the provider gave nothing.
    if usage is None or not usage.prompt_tokens:
        return UNKNOWN
    cached = getattr(usage.prompt_tokens_details, "cached_tokens", None) or 0
    output = usage.completion_tokens or 0
    cost: float | None = None
    if price:
        written = getattr(usage, "cache_creation_input_tokens", None) or 0
        new = usage.prompt_tokens - cached + written * (CACHE_WRITE_RATE - 1)
        cached_price = price.input if price.cached is None else price.cached
        cost = (new * price.input + cached * cached_price + output * price.output) / 1e6
    elif isinstance(getattr(usage, "cost", None), int | float) and route.provider == "openrouter":
        cost = usage.cost
    elif route.listed_price:
        # By the name that was asked for: a gateway may answer under another, which has no price.
        cost = sum(litellm().cost_per_token(route.model, custom_llm_provider=route.provider, usage_object=usage))
    return Usage(input_tokens=usage.prompt_tokens, cached_tokens=cached, output_tokens=output, cost_usd=cost)
