"""Renders a conversation's events as the messages of its next request, the same way each time."""

import base64
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from agent.events import ConversationEvent, Prompted, Replied, SignaturesRefused, ToolAnswered
from agent.llm.model import Request
from agent.llm.reasoning import without_anthropic_signatures
from agent.llm.replies import Message, replayable
from agent.llm.route import Route

CACHE_MARKER = {"cache_control": {"type": "ephemeral"}}
NO_TEXT = "(empty)"


def native_messages(request: Request, route: Route) -> list[Message]:
    opened = request.opened
    unsigned = signatures_refused(request)
    messages: list[Message] = [
        {"role": "system", "content": opened.system},
        {"role": "user", "content": "\n\n".join(filter(None, opened.prompt))},
    ]
    call_ids: Iterator[str] = iter(())
    for event in in_wire_order(request.events):
        match event:
            case Replied():
                message = assistant_message(event, route, len(messages))
                if unsigned:
                    message = without_anthropic_signatures(message, as_text=route.speaks_anthropic)
                call_ids = iter([call["id"] for call in message.get("tool_calls", [])])
                messages.append(message)
            case ToolAnswered():
                messages.append({"role": "tool", "tool_call_id": next(call_ids), "content": result(event, route)})
            case Prompted():
                messages.append({"role": "user", "content": event.text})
    if route.is_claude:
        mark_for_cache(messages, opened.prompt)
    return messages


def signatures_refused(request: Request) -> bool:
    return any(isinstance(event, SignaturesRefused) for event in request.events)


def in_wire_order(events: Sequence[ConversationEvent]) -> Iterator[ConversationEvent]:
    """Nothing may come between a call and its result, so what was said in between follows the results."""
    said: list[Prompted] = []
    for event in events:
        if isinstance(event, Prompted):
            said.append(event)
            continue
        if isinstance(event, Replied):
            yield from said
            said = []
        yield event
    yield from said


def assistant_message(reply: Replied, route: Route, position: int) -> Message:
    if not reply.calls and not reply.text.strip():
        return {"role": "assistant", "content": NO_TEXT}
    if reply.model == route.name and len(reply.message.get("tool_calls", [])) == len(reply.calls):
        return dict(reply.message)
    # Another model's reply is rebuilt from its text and calls alone, with ids that every provider takes.
    calls = [
        {"id": f"c{position:05}{index:03}", "type": "function", "function": replayable(call)}
        for index, call in enumerate(reply.calls)
    ]
    return {"role": "assistant", "content": reply.text or None} | ({"tool_calls": calls} if calls else {})


def result(answer: ToolAnswered, route: Route) -> str | list[dict[str, Any]]:
    text = answer.text if answer.text.strip() else NO_TEXT
    urls = [url for path in answer.images if route.sees_images and (url := image_url(path))]
    images = [{"type": "image_url", "image_url": {"url": url}} for url in urls]
    return [{"type": "text", "text": text}, *images] if images else text


@lru_cache(maxsize=64)
def image_url(path: str) -> str | None:
    try:
        return "data:image/png;base64," + base64.b64encode(Path(path).read_bytes()).decode()
    except OSError:
        return None


def mark_for_cache(messages: list[Message], prompt: Sequence[str]) -> None:
    """Spends Claude's four markers on what is shared: by all agents, by a run's steps, and by a step's turns."""
    blocks: list[dict[str, Any]] = [{"type": "text", "text": text} for text in prompt if text.strip()]
    messages[0]["content"] = [{"type": "text", "text": messages[0]["content"], **CACHE_MARKER}]
    messages[1]["content"] = blocks
    for block in blocks[:1] + blocks[-2:-1]:
        block.update(CACHE_MARKER)
    (blocks[-1] if len(messages) == 2 else messages[-1]).update(CACHE_MARKER)
