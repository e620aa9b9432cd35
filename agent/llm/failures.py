"""The one place where a provider's errors are told apart."""

import re
import time
from collections.abc import Iterator
from email.utils import parsedate_to_datetime
from enum import Enum, auto

from agent.llm.library import litellm
from agent.llm.tools import sendable


class Kind(Enum):
    PASSING = auto()
    QUOTA = auto()
    KEY = auto()
    UNKNOWN_MODEL = auto()
    TOO_LONG = auto()
    SIGNATURE = auto()
    NO_TOOLS = auto()
    NO_CHOICES = auto()
    REFUSED = auto()


def phrases(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


TOO_LONG = phrases(
    r"exceed_context_size|context[_ ]length[_ ]exceeded|maximum context length|prompt is too long|request_too_large",
    r"exceeds? the (available )?context|input token count.{0,40}exceeds|context window",
)
WINDOW = phrases(
    r"n_ctx\W+(\d+)",
    r"maximum context length is (\d+)",
    r"> (\d+) maximum",
    r"context size \((\d+)",
    r"tokens allowed \(?(\d+)",
    r"limit of (\d+) tokens",
)
QUOTA = phrases(r"insufficient[_ ](quota|balance|credits)|exceeded your current quota|credit balance|usage limits?\b")
# Gemini words a limit by the minute as a spent quota, and then says when to come back.
RETRY_DELAY = phrases(r"retry in ([\d.]+)s", r"retryDelay\W+([\d.]+)s")
KEY = phrases(r"API[_ ]key (not valid|expired)|API_KEY_INVALID")
UNKNOWN_MODEL = phrases(r"model_not_found|not a valid model|invalid model|model not exist|unknown model")
ANTHROPIC_SIGNATURE = phrases(r"signature\W+in\W+thinking", r"thinking\.signature", r"data\W+in\W+redacted_thinking")
NO_TOOLS = phrases(
    r"does not support (tools|function calling)|tools? (use |calling )?(is |are )?not supported|requires --jinja",
    r"--enable-auto-tool-choice|support tool use|does not support parameters: \[[^\]]*'tools'",
)
NO_CHOICES = phrases(r"no 'choices'|no choices|empty choices|Unknown items in responses API response")
WRAPPING = re.compile(r"^((litellm\.)?\w+(Error|Exception|Timeout)\b\s*[:-]\s*)+")


class Failure(Exception):
    """A request that got no reply. The message is the provider's reason."""

    def __init__(self, kind: Kind, reason: str, retry_after: float | None = None, window: int | None = None) -> None:
        super().__init__(reason)
        self.kind = kind
        self.retry_after = retry_after
        self.window = window


class ProviderError(Exception):
    """An error that litellm did not raise as one."""

    def __init__(self, message: str, status_code: object) -> None:
        super().__init__(message)
        self.status_code = status_code


class FinalRefusal(Exception):
    """A refusal raised past litellm. It has no status, so that litellm does not try to recover from it."""


def classified(error: Exception, *, answering: bool = False) -> Failure:
    """`answering`: text or a call had already come, after which a rejected signature is an error like any other."""
    for cause in causes(error):
        if isinstance(cause, FinalRefusal):
            return Failure(Kind.REFUSED, reason(str(cause)))
    text = str(error)
    # llama.cpp states its window in a field that only the error underneath litellm's still has.
    whole = f"{text} {' '.join(str(getattr(cause, 'body', '')) for cause in causes(error))}"
    if (delay := retry_after(error)) is None:
        delay = first_number(RETRY_DELAY, text)
    window = first_number(WINDOW, whole)
    kind = kind_of(error, text, delay)
    if kind is Kind.SIGNATURE and answering:
        kind = Kind.REFUSED
    told = reason(text) or f"HTTP {getattr(error, 'status_code', 'error')}, with no reason given"
    return Failure(kind, told, delay, int(window) if window else None)


def causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__context__


def kind_of(error: Exception, text: str, delay: float | None) -> Kind:
    status = getattr(error, "status_code", None)
    if ANTHROPIC_SIGNATURE.search(text):
        return Kind.SIGNATURE
    if status == 402 or (QUOTA.search(text) and not delay):
        return Kind.QUOTA
    if status == 429:
        return Kind.PASSING
    if status == 413 or isinstance(error, litellm().ContextWindowExceededError) or TOO_LONG.search(text):
        return Kind.TOO_LONG
    if NO_TOOLS.search(text):
        return Kind.NO_TOOLS
    if NO_CHOICES.search(text):
        return Kind.NO_CHOICES
    if status in (401, 403) or KEY.search(text):
        return Kind.KEY
    if status == 404 or UNKNOWN_MODEL.search(text):
        return Kind.UNKNOWN_MODEL
    if isinstance(status, int) and 400 <= status < 500 and status not in (408, 409):
        return Kind.REFUSED
    return Kind.PASSING


def reason(text: str) -> str:
    """The provider's own words on one line, without the class names and JSON around them."""
    text = re.split(r"Traceback \(most recent call last\)|Original exception:", text)[0]
    if quoted := re.search(r'"message":\s*"((?:[^"\\]|\\.)+)"', text):
        text = quoted[1].replace('\\"', '"').replace("\\n", " ")
    return str(sendable(WRAPPING.sub("", " ".join(text.split()))[:400].rstrip(".")))


def retry_after(error: Exception) -> float | None:
    headers = getattr(error, "litellm_response_headers", None) or getattr(getattr(error, "response", 0), "headers", {})
    value = headers.get("retry-after") or headers.get("Retry-After") or ""
    if re.fullmatch(r"\d+(\.\d+)?", value):
        return float(value)
    try:
        return max(0, parsedate_to_datetime(value).timestamp() - time.time())
    except ValueError:
        return None


def first_number(pattern: re.Pattern[str], text: str) -> float | None:
    found = pattern.search(text)
    return float(found[found.lastindex or 0]) if found else None
