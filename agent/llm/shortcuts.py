"""Spares our calls the work of litellm's that nothing here uses, which is half of their time.

litellm has no switch for a single call, so these go by undocumented names. A release without one only costs that
time. A program that embeds Longleash finds its own calls as they were.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from functools import cache
from typing import Any

# Has litellm speak Chat Completions itself, as it does to most providers, and not through OpenAI's SDK.
OWN_HANDLER = "EXPERIMENTAL_OPENAI_BASE_LLM_HTTP_HANDLER"

_provider = ContextVar("provider", default="")


@contextmanager
def shortcuts(provider: str) -> Iterator[None]:
    """For one call. Logging it would also leave tasks behind."""
    _install()
    unlogged = getattr(sys.modules.get("litellm._internal_context"), "internal_sub_call", nullcontext)
    with _provider.set(provider), unlogged():
        yield


@cache
def _install() -> None:
    main: Any = sys.modules.get("litellm.main")
    logger: Any = getattr(sys.modules.get("litellm.litellm_core_utils.litellm_logging"), "Logging", None)
    if price := getattr(logger, "response_cost_calculator", None):
        logger.response_cost_calculator = lambda *args, **more: None if _provider.get() else price(*args, **more)
    if is_set := getattr(main, "get_secret_bool", None):
        main.get_secret_bool = lambda name, *args, **more: (
            (name, _provider.get()) == (OWN_HANDLER, "openai") or is_set(name, *args, **more)
        )
