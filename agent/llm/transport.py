"""One request through litellm, within a deadline. It returns a whole reply or raises a Failure."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from agent.llm.failures import Failure, Kind, classified
from agent.llm.library import close_connections_with_loop, litellm
from agent.llm.reasoning import Block
from agent.llm.replies import Message


@dataclass(frozen=True)
class Completion:
    message: Message
    finish_reason: str | None = None
    response: Any = None
    """litellm's own, for usage and cost."""


async def complete(arguments: dict[str, Any], seconds: float, started: Callable[[], None]) -> Completion:
    await close_connections_with_loop()
    try:
        async with asyncio.timeout(seconds) as deadline:
            response = await litellm().acompletion(**arguments, timeout=seconds, max_retries=0)
            if not arguments.get("stream"):
                return completion_of(response)

            def heard() -> None:
                started()
                deadline.reschedule(asyncio.get_running_loop().time() + seconds)

            return await gathered(response, heard)
    except TimeoutError:
        raise Failure(Kind.PASSING, f"No reply within {seconds:g} s") from None
    except Failure:
        raise
    except Exception as error:  # litellm lets errors of many libraries through.
        failure = classified(error)
        if failure.kind is Kind.NO_CHOICES:
            return Completion({})
        raise failure from error


def completion_of(response: Any) -> Completion:
    if not response.choices:
        return Completion({}, None, response)
    choice = response.choices[0]
    return Completion(choice.message.model_dump(exclude_none=True, warnings=False), choice.finish_reason, response)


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
        failure = classified(error)
        if failure.kind is Kind.SIGNATURE and answering:
            failure.kind = Kind.REFUSED
        raise failure from error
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
