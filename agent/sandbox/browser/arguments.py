"""What a model is told about the browser. It goes with every request, so each word counts."""

from typing import Literal

from pydantic import BaseModel

from agent.errors import AgentError

BROWSER_DESCRIPTION = (
    "Chromium in the sandbox. ref is from the last snapshot. "
    "text: what to type ($NAME: a secret), find or wait for, option, key, file, tab, JS or WxH."
)
PAGE_CHECK_HINT = (
    "To check a web page: check-page /path --serve 'CMD that listens on $PORT' [--click LABEL|CSS]... "
    "[--type LABEL TEXT] [--select LABEL OPTION] [--press KEY] "
    "--text T [--no-text T] [--visible CSS] [--js EXPR] [--no-errors] [--timeout 5]"
)

Action = Literal[
    "open", "back", "snapshot", "find", "read", "screenshot",
    "click", "type", "select", "press", "hover", "scroll", "upload",
    "wait", "accept", "dismiss", "tab", "close", "eval", "resize",
]  # fmt: skip


class BrowserArguments(BaseModel):
    action: Action
    url: str | None = None
    ref: str | None = None
    text: str | None = None


class ActionFailed(AgentError):
    """An action or an assertion did not work out. The message is for the model."""
