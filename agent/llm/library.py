"""Imports litellm, once, set up to contact nothing but the model and to print nothing."""

import asyncio
import gc
import logging
import os
import sys
import threading
import warnings
from collections.abc import AsyncIterator
from functools import cache
from typing import Any
from weakref import WeakKeyDictionary

from agent.llm.deferral import deferred_imports

# By default litellm downloads price tables, and loads a `.env`, with which a repo could redirect the model's URL.
SWITCHES = {"LITELLM_OFFLINE_MODE": "true", "LITELLM_LOCAL_MODEL_COST_MAP": "True", "LITELLM_MODE": "PRODUCTION"}

_importing = threading.Lock()
_closers: WeakKeyDictionary[asyncio.AbstractEventLoop, AsyncIterator[None]] = WeakKeyDictionary()


@cache
def litellm() -> Any:
    with _importing:
        os.environ.update(SWITCHES)
        # The import makes a million objects that live for ever. Scanning them, then or later, finds nothing to free.
        paused = gc.isenabled() and "litellm" not in sys.modules
        if paused:
            gc.disable()
        try:
            with deferred_imports():
                import litellm as module
        finally:
            if paused:
                gc.freeze()
                gc.enable()
    module.suppress_debug_info = True
    logging.getLogger("LiteLLM").setLevel(logging.CRITICAL)
    # It warns of each small way in which a server's reply differs from OpenAI's.
    warnings.filterwarnings("ignore", message="Pydantic serializer warnings")
    return module


async def load_litellm() -> None:
    """Imports litellm without holding up the event loop."""
    if not litellm.cache_info().currsize:
        await asyncio.to_thread(litellm)


async def close_connections_with_loop() -> None:
    """litellm keeps connections open. An event loop that ends finishes its generators, so one of those closes them."""
    loop = asyncio.get_running_loop()
    if loop not in _closers:
        _closers[loop] = closer()
        await anext(_closers[loop])


async def closer() -> AsyncIterator[None]:
    try:
        yield
    finally:
        del _closers[asyncio.get_running_loop()]
        if not _closers:
            await litellm().close_litellm_async_clients()
            litellm().in_memory_llm_clients_cache.flush_cache()
