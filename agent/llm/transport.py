"""One request through litellm, within a deadline. It returns a whole reply or raises a Failure."""

import asyncio
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

lazy from litellm.llms.custom_httpx.http_handler import get_async_httpx_client

from agent.llm.failures import Failure, FinalRefusal, Kind, ProviderError, classified
from agent.llm.gateways import thinking_sent_back
from agent.llm.library import close_connections_with_loop, litellm
from agent.llm.reasoning import Block
from agent.llm.replies import Message
from agent.llm.route import Route
from agent.llm.shortcuts import shortcuts

REJECTED_SIGNATURE = re.compile(rb"thought signature|encrypted[_ ]content", re.IGNORECASE)


@dataclass(frozen=True)
class Completion:
    message: Message
    finish_reason: str | None = None
    response: Any = None
    """litellm's own, for usage and cost."""


async def complete(arguments: dict[str, Any], route: Route, seconds: float, started: Callable[[], None]) -> Completion:
    """`seconds` bounds the whole of an unstreamed reply, and each silence in a streamed one."""
    await close_connections_with_loop()
    library = litellm()
    if arguments["model"].startswith(("anthropic/", "gemini/", "openai/responses/")):
        arguments = arguments | {"client": http_client(route.provider)}

    def heard() -> None:
        started()
        deadline.reschedule(asyncio.get_running_loop().time() + seconds)

    try:
        async with asyncio.timeout(seconds) as deadline:
            with shortcuts(route.provider), thinking_sent_back(route.own_server):
                response = await library.acompletion(**arguments, timeout=seconds, max_retries=0)
                return await gathered(response, heard) if arguments.get("stream") else completion_of(response)
    except TimeoutError:
        raise Failure(Kind.PASSING, f"No reply within {seconds:g} s") from None
    except Failure:
        raise
    except Exception as error:  # litellm lets errors of many libraries through.
        failure = classified(error, answering=holds_answer(getattr(error, "body", None)))
        if failure.kind is Kind.NO_CHOICES:
            return Completion({})
        raise failure from error


def completion_of(response: Any) -> Completion:
    if not response or not response.choices:
        return Completion({}, None, response)
    choice = response.choices[0]
    # A gateway whose upstream fails in mid-reply sends what it has, which litellm passes on as finished.
    extras = getattr(choice, "provider_specific_fields", None) or {}
    if extras.get("native_finish_reason") == "error":
        error = extras["error"] if isinstance(extras.get("error"), dict) else {}
        broken = ProviderError(error.get("message", "The reply broke off with an error"), error.get("code"))
        raise classified(broken, answering=bool(choice.message.content or choice.message.tool_calls))
    # litellm calls any Gemini reply with a call in it finished.
    finish_reason = "length" if extras.get("native_finish_reason") == "MAX_TOKENS" else choice.finish_reason
    return Completion(choice.message.model_dump(exclude_none=True, warnings=False), finish_reason, response)


def holds_answer(body: object) -> bool:
    match body:
        case {"choices": [{"message": dict(message)}]}:
            return bool(message.get("content") or message.get("tool_calls"))
    return False


async def gathered(stream: Any, heard: Callable[[], None]) -> Completion:
    chunks = []
    blocks: dict[object, Block] = {}
    answering = False
    try:
        async for chunk in stream:
            heard()
            chunks.append(chunk)
            for choice in chunk.choices:
                answering = answering or bool(choice.delta.content or choice.delta.tool_calls)
                for piece in getattr(choice.delta, "thinking_blocks", None) or []:
                    add_piece(blocks, piece)
    except Exception as error:
        raise classified(error, answering=answering) from error
    finally:
        await stream.aclose()
    completion = completion_of(litellm().stream_chunk_builder(chunks))
    completion.message["thinking_blocks"] = list(blocks.values())
    return completion


def add_piece(blocks: dict[object, Block], piece: Block) -> None:
    """Left to itself, litellm makes two broken blocks of a signature that comes in two pieces."""
    kind = piece.get("type", "thinking")
    block = blocks.setdefault((kind, piece.get("index", piece.get("data"))), {})
    for key, value in piece.items():
        if key in ("thinking", "signature"):
            block[key] = block.get(key, "") + (value or "")
        elif key != "index":
            block.setdefault(key, value)


def http_client(provider: str) -> object:
    """litellm's own client for this event loop. Left alone, it would stream through one that all loops share."""
    # The Responses route ignores a client that it is given, and looks up this very one.
    handler = get_async_httpx_client(provider, params={"ssl_verify": None})
    if provider != "anthropic":
        handler.client.event_hooks["response"] = [raise_rejected_signature]
    return handler


async def raise_rejected_signature(response: Any) -> None:
    """When Gemini or OpenAI rejects a signature, litellm would silently ask again with all reasoning thrown away."""
    if response.status_code == 400 and REJECTED_SIGNATURE.search(await response.aread()):
        raise FinalRefusal(response.text)
