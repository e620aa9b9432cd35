"""Has litellm send a gateway's signed thinking back to it.

litellm does so only for `openai/` names, and for most others drops it without a word. It has no switch for that.
"""

import sys
from contextvars import ContextVar, Token
from functools import cache
from typing import Any

_to_gateway = ContextVar("to_gateway", default=False)


def thinking_sent_back(to_gateway: bool) -> Token[bool]:
    """For one call, in a `with`."""
    _install()
    return _to_gateway.set(to_gateway)


@cache
def _install() -> None:
    config: Any = getattr(sys.modules.get("litellm.llms.openai.chat.gpt_transformation"), "OpenAIGPTConfig", None)
    if forwards := getattr(config, "_forwards_litellm_reply_fields", None):
        config._forwards_litellm_reply_fields = lambda *args, **more: _to_gateway.get() or forwards(*args, **more)
