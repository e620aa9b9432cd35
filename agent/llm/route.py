"""What a model's name means: who serves it, over which wire, and what it can do. Nothing here uses the network."""

import os
import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Any
from urllib.parse import urlsplit

from agent.errors import InputError
from agent.llm.library import litellm

OLLAMA = "ollama_chat"
# These send reasoning as one string, which leaves room for one signature.
ONE_STRING_FAMILIES = re.compile("deepseek|kimi|moonshot|qwen|glm", re.IGNORECASE)
# These sign in by other means than one key, which only a request can test.
OWN_SIGN_IN = (OLLAMA, "bedrock", "sagemaker", "vertex_ai", "azure")


@dataclass(frozen=True)
class Route:
    name: str
    """As the user gave it."""
    provider: str
    model: str
    """As the provider knows it."""
    api_base: str | None
    responses: bool
    """Whether it goes over OpenAI's Responses API."""
    facts: dict[str, Any]
    """Its row in litellm's table of models, if it has one."""

    @property
    def target(self) -> str:
        return f"{self.provider}/{'responses/' * self.responses}{self.model}"

    @property
    def is_claude(self) -> bool:
        return "claude" in self.model.lower()

    @property
    def speaks_anthropic(self) -> bool:
        return self.provider == "anthropic" or (
            self.is_claude and self.provider in ("bedrock", "vertex_ai", "azure_ai")
        )

    @property
    def room_for_one_signature(self) -> bool:
        return not self.speaks_anthropic and bool(ONE_STRING_FAMILIES.search(self.target))

    @property
    def sees_images(self) -> bool:
        return bool(self.facts.get("supports_vision"))

    @property
    def takes_effort(self) -> bool:
        return not self.facts or bool(self.facts.get("supports_reasoning"))

    @property
    def listed_price(self) -> bool:
        """litellm gives a price of 0 for some names that it has only guessed at."""
        return "input_cost_per_token" in litellm().model_cost.get(self.facts.get("key"), {})

    @property
    def missing_keys(self) -> list[str]:
        if self.provider.startswith(OWN_SIGN_IN):
            return []
        if self.provider == "anthropic" and os.environ.get("ANTHROPIC_AUTH_TOKEN"):
            return []
        if self.provider == "litellm_proxy":  # which litellm's own check does not know
            return [] if os.environ.get("LITELLM_PROXY_API_KEY") else ["LITELLM_PROXY_API_KEY"]
        found = litellm().validate_environment(f"{self.provider}/{self.model}")
        missing = [name for name in found["missing_keys"] if not name.endswith("_BASE")]
        return [] if found["keys_in_environment"] else sorted(missing)

    @property
    def own_server(self) -> bool:
        """Whether the user has said where the model is served, in which case it may need no key."""
        prefix = self.provider.upper()
        return bool(self.api_base or os.environ.get(f"{prefix}_API_BASE") or os.environ.get(f"{prefix}_BASE_URL"))


def find_route(name: str, api_base: str | None) -> Route:
    provider, model = split_name(name, api_base)
    asked_for_responses = model.startswith("responses/")
    model = model.removeprefix("responses/")
    facts = facts_about(provider, model)
    # Only the Responses API returns OpenAI's reasoning. A server that the user names may not have it.
    reasons_at_openai = provider == "openai" and not api_base and bool(facts.get("supports_reasoning"))
    responses = asked_for_responses or reasons_at_openai or (provider == "openai" and facts.get("mode") == "responses")
    if api_base and provider == "anthropic":
        api_base = api_base.removesuffix("/v1")
    return Route(name, provider, model, api_base, responses, facts)


def split_name(name: str, api_base: str | None) -> tuple[str, str]:
    provider, _, model = name.partition("/")
    if model and provider in litellm().provider_list:
        # Plain `ollama/` goes to an endpoint that has no tool calls.
        return OLLAMA if provider == "ollama" else provider, model
    try:
        model, provider, *_ = litellm().get_llm_provider(name)
    except litellm().BadRequestError:
        if api_base:
            return "openai", name
        raise InputError(
            f"No provider is known for the model {name!r}. Name it as PROVIDER/MODEL, such as "
            "anthropic/claude-sonnet-5-5, or give --api-base for a server of your own."
        ) from None
    if provider == "vertex_ai" and model.startswith("gemini") and not os.environ.get("VERTEXAI_PROJECT"):
        provider = "gemini"
    return ("openai", name) if api_base and provider not in ("openai", "anthropic") else (provider, model)


@lru_cache(maxsize=64)
def facts_about(provider: str, model: str) -> dict[str, Any]:
    # For these litellm would ask a server.
    if provider in (OLLAMA, "huggingface", "lemonade"):
        return {}
    try:
        return dict(litellm().get_model_info(model, provider))
    except Exception:  # Which class means "not listed" differs between litellm's releases.
        return {}


def check_api_base(url: str) -> str:
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable:
        raise InputError(f"--api-base {url!r} is not a URL. Write it like http://localhost:8080/v1.")
    return url.rstrip("/").removesuffix("/chat/completions")
