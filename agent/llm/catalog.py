"""Chooses the model for each role, from what the user named or else from the key that they have set."""

import os
from dataclasses import dataclass
from typing import NamedTuple

from agent.config import Effort, Settings
from agent.errors import InputError
from agent.llm.library import load_litellm
from agent.llm.model import Model
from agent.llm.route import Route, check_api_base, find_route
from agent.llm.scripted import PREFIX, ScriptedModel
from agent.llm.served import DEFAULT_WINDOW, ServedModel


class Names(NamedTuple):
    planner: str
    executor: str
    lite: str


def family(provider: str, strong: str, middle: str, cheap: str) -> Names:
    return Names(f"{provider}/{strong}", f"{provider}/{middle}", f"{provider}/{cheap}")


GEMINI = family("gemini", "gemini-4-carbon", "gemini-4-hydrogen", "gemini-3.5-flash-lite")
# The first key that is set decides.
DEFAULTS = {
    "ANTHROPIC_API_KEY": family("anthropic", "claude-opus-5-5", "claude-sonnet-5-5", "claude-haiku-5-5"),
    "OPENAI_API_KEY": family("openai", "gpt-6.2-astra", "gpt-6.2-sol", "gpt-6-luna"),
    "GEMINI_API_KEY": GEMINI,
    "GOOGLE_API_KEY": GEMINI,
    "OPENROUTER_API_KEY": family("openrouter/anthropic", "claude-opus-5.5", "claude-sonnet-5.5", "claude-haiku-5.5"),
    "DEEPSEEK_API_KEY": family("deepseek", "deepseek-v4-pro", "deepseek-v4-pro", "deepseek-v4-flash"),
}


@dataclass(frozen=True)
class Models:
    planner: Model
    executor: Model
    lite: Model


async def load_models(settings: Settings) -> Models:
    """Raises InputError for whatever can be known to be wrong without a request."""
    names = model_names(settings)
    api_base = check_api_base(settings.api_base) if settings.api_base else None
    served = [name for name in names if not name.startswith(PREFIX)]
    if served:
        await load_litellm()
    routes = {name: reachable(name, api_base) for name in served}
    fallback = fallback_route(settings.fallback_model, api_base, routes) if settings.fallback_model and served else None

    def build(name: str, effort: Effort | None) -> Model:
        if name.startswith(PREFIX):
            return ScriptedModel(name, settings.context_window or DEFAULT_WINDOW)
        if effort and not routes[name].takes_effort:
            raise InputError(f"{name} has no reasoning effort to set. Remove that setting, or name another model.")
        spare = None
        if fallback and fallback.name != name:
            spare = ServedModel(fallback, settings, effort if fallback.takes_effort else None)
        return ServedModel(routes[name], settings, effort, spare)

    # Roles on the same model share what is learnt about it, such as its real window.
    roles = list(zip(names, (settings.planner_effort, settings.executor_effort, settings.lite_effort), strict=True))
    built = {role: build(*role) for role in dict.fromkeys(roles)}
    return Models(*(built[role] for role in roles))


def model_names(settings: Settings) -> Names:
    """Needs no litellm, so that a missing key is reported at once."""
    planner, executor = settings.planner_model or settings.model, settings.executor_model or settings.model
    lite = settings.lite_model or executor
    keyed = [names for key, names in DEFAULTS.items() if os.environ.get(key, "").strip()]
    if named := executor or planner:
        # A role left open never goes to a provider that the user did not choose.
        provider = named.partition("/")[0]
        related = [names for names in keyed if names.planner.startswith(f"{provider}/") and not settings.api_base]
        keyed = related or [Names(named, named, named)]
    elif not keyed and settings.api_base:
        raise InputError("--api-base needs the name of the model that it serves. Add --model NAME.")
    elif not keyed:
        raise InputError(
            "No model key is set. Export ANTHROPIC_API_KEY, OPENAI_API_KEY or GEMINI_API_KEY, "
            "or name a model with --model (and --api-base for a local server)."
        )
    return Names(planner or keyed[0].planner, executor or keyed[0].executor, lite or keyed[0].lite)


def reachable(name: str, api_base: str | None) -> Route:
    route = find_route(name, api_base)
    if not route.own_server and (keys := route.missing_keys):
        raise InputError(f"No key is set for {name}. Export {keys[0]}, or give --api-base for a local server.")
    return route


def fallback_route(name: str, api_base: str | None, routes: dict[str, Route]) -> Route:
    """`api_base` is the main models' server. A fallback from another provider is reached at that provider."""
    if name.startswith(PREFIX):
        raise InputError("A script cannot be the fallback model. Name a model that a provider serves.")
    same_provider = find_route(name, api_base).provider in {route.provider for route in routes.values()}
    return reachable(name, api_base if same_provider else None)
