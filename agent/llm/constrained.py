"""Tool calls for a model that has none of its own: each reply is one JSON object, held to a schema by the server."""

from collections.abc import Sequence
from typing import Any

from agent.events import Prompted, Replied, ToolAnswered
from agent.llm.history import NO_TEXT, in_wire_order
from agent.llm.model import Request
from agent.llm.replies import Message, replayable
from agent.llm.schemas import Schema, with_children
from agent.llm.tools import BadCall, Tool, compact_json, parse_arguments

MARK = "constrained"
INSTRUCTIONS = """Reply with one JSON object, which calls one tool:
{"thought":"<one sentence>","tool":"<name>","arguments":{...}}
Tools:"""


def constrained_messages(request: Request) -> list[Message]:
    tools = [compact_json(tool.definition) for tool in request.tools]
    messages = [
        {"role": "system", "content": "\n".join([request.opened.system, "", INSTRUCTIONS, *tools])},
        {"role": "user", "content": "\n\n".join(filter(None, request.opened.prompt))},
    ]
    for event in in_wire_order(request.events):
        if isinstance(event, Replied):
            messages.append({"role": "assistant", "content": as_written(event)})
        elif isinstance(event, ToolAnswered | Prompted):
            text = f"Result of {event.tool}:\n{event.text}" if isinstance(event, ToolAnswered) else event.text
            # Many chat templates insist that the roles take turns.
            if messages[-1]["role"] == "user":
                text = f"{messages.pop()['content']}\n\n{text}"
            messages.append({"role": "user", "content": text})
    return messages


def as_written(reply: Replied) -> str:
    if reply.message.get(MARK):
        return str(reply.message[MARK])
    calls = [
        {"thought": reply.text, "tool": call.name, "arguments": parse_arguments(replayable(call)["arguments"])}
        for call in reply.calls
    ]
    return "\n".join(map(compact_json, calls)) or reply.text.strip() or NO_TEXT


def response_format(tools: Sequence[Tool], prose: bool) -> dict[str, Any]:
    thought = {"thought": {"type": "string"}}
    calls = [
        exactly(thought | {"tool": {"enum": [tool.name]}, "arguments": unbounded(tool.definition["parameters"])})
        for tool in tools
    ]
    schema = exactly(thought) if prose else {"anyOf": calls}
    return {"type": "json_schema", "json_schema": {"name": "reply", "schema": schema}}


def unbounded(schema: Schema) -> Schema:
    """llama.cpp spells a size limit out rule by rule, and past a few hundred silently drops the whole schema."""
    kept = {key: value for key, value in schema.items() if key not in ("maxItems", "maxLength", "maxProperties")}
    return with_children(kept, unbounded)


def exactly(properties: Schema) -> Schema:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def with_call(message: Message) -> Message:
    """The reply as if it had made a native call. What the model wrote is kept, to be sent back as it was."""
    written = message.get("content") or ""
    try:
        reply = parse_arguments(written.strip().removeprefix("```json").strip("`"))
    except BadCall:
        return {"content": written, MARK: written}
    function = {"name": str(reply.get("tool")), "arguments": compact_json(reply.get("arguments", {}))}
    calls = [{"function": function}] if "tool" in reply else []
    return {"content": str(reply.get("thought", "" if calls else written)), "tool_calls": calls, MARK: written}
