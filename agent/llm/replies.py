"""Turns whatever a model sent into an event that can be stored, acted on and sent back."""

import json
import re
from typing import Any

from agent.events import Replied
from agent.llm.model import Request
from agent.llm.tools import BadCall, compact_json, parse_arguments, sendable
from agent.records import ToolCall, Usage

Message = dict[str, Any]

# litellm carries Gemini's signature in the call's id, after this mark.
SIGNATURE_MARK = "__thought__"


def replied(request: Request, model: str, message: Message, finish_reason: str | None, usage: Usage) -> Replied:
    message = sendable(message) | {"role": "assistant"}
    received = message.pop("tool_calls", None) or []
    earlier = request.replies
    taken = {call.id for reply in earlier for call in reply.calls}
    calls = []
    # What a provider cut short as a refusal is never acted on.
    for index, call in enumerate([] if finish_reason == "content_filter" else received):
        short_id, mark, signature = str(call.get("id") or "").partition(SIGNATURE_MARK)
        if not short_id:
            short_id = f"call_{len(earlier) + 1}_{index}"
        while short_id in taken:
            short_id += f"_{len(earlier) + 1}_{index}"
        taken.add(short_id)
        function = call.get("function") or {}
        name, arguments = function.get("name") or "", function.get("arguments") or ""
        calls.append(ToolCall(id=short_id, name=name, arguments=arguments))
        mended = {"id": short_id + mark + signature, "type": "function", "function": function | replayable(calls[-1])}
        message.setdefault("tool_calls", []).append({key: call[key] for key in call if key != "index"} | mended)
    return Replied(
        conversation=request.opened.conversation,
        model=model,
        message=message,
        text=message.get("content") or "",
        calls=calls,
        finish_reason=finish_reason,
        usage=usage,
        context_tokens=usage.input_tokens or request.size.tokens,
    )


def replayable(call: ToolCall) -> dict[str, str]:
    """The call as it came, unless a provider would refuse a history that held it."""
    name = re.sub(r"[^\w-]", "_", call.name, flags=re.ASCII)[:64] or "unnamed"
    try:
        values = parse_arguments(call.arguments)
    except BadCall:
        return {"name": name, "arguments": "{}"}
    try:
        intact = json.loads(call.arguments) == values
    except ValueError:
        intact = False
    return {"name": name, "arguments": call.arguments if intact else compact_json(values)}
