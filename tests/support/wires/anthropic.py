"""Anthropic's Messages API, streamed."""

import json
import re

from tests.support.wires.server import StandIn, require, text_of
from tests.support.wires.view import Call, Request, Turn


def thinking(text="", signature=""):
    return {"type": "thinking", "thinking": text, "signature": signature}


def tool_use(call):
    return {"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments}


def stream(blocks, stop_reason="tool_use", usage=(100, 0, 10)):
    """The events of a reply. Every text, signatures too, comes in two pieces."""
    sent, cached, made = usage
    counts = {"input_tokens": sent - cached, "cache_read_input_tokens": cached, "output_tokens": 1}
    message = {"id": "msg_1", "type": "message", "role": "assistant", "model": "served", "content": [], "usage": counts}
    events = [{"type": "message_start", "message": message}]
    for index, block in enumerate(blocks):
        empty = {key: {} if key == "input" else "" for key in block if key in DELTAS}
        events.append({"type": "content_block_start", "index": index, "content_block": block | empty})
        for key in empty:
            kind, name = DELTAS[key]
            whole = block[key] if isinstance(block[key], str) else json.dumps(block[key])
            for piece in filter(None, (whole[: len(whole) // 2], whole[len(whole) // 2 :])):
                events.append({"type": "content_block_delta", "index": index, "delta": {"type": kind, name: piece}})
        events.append({"type": "content_block_stop", "index": index})
    ending = {"type": "message_delta", "delta": {"stop_reason": stop_reason}, "usage": {"output_tokens": made}}
    return [*events, ending, {"type": "message_stop"}]


DELTAS = {
    "thinking": ("thinking_delta", "thinking"),
    "signature": ("signature_delta", "signature"),
    "text": ("text_delta", "text"),
    "input": ("input_json_delta", "partial_json"),
}


class Anthropic(StandIn):
    model = "anthropic/claude-sonnet-5-5"
    prefix = ""
    bad_signature = "messages.1.content.0: Invalid `signature` in `thinking` block"

    def read(self, body, path):
        require(path == "/v1/messages", f"Nothing is served at {path}")
        require(body.get("stream") and body.get("max_tokens"), "This stand-in needs stream and max_tokens")
        require(not {"store", "prompt_cache_key", "temperature"} & set(body), "Extra inputs are not permitted")
        require(body.get("tool_choice", {}).get("type", "auto") == "auto", "Thinking may not go with forced tool use")
        require(json.dumps(body).count('"cache_control"') <= 4, "A maximum of 4 blocks with cache_control")
        for tool in body.get("tools", []):
            require(tool["input_schema"]["type"] == "object", "input_schema must be an object")
        turns = [turn for message in body["messages"] for turn in self.read_turns(message)]
        return Request(body["model"], text_of(body.get("system")), body.get("tools", []), turns, body)

    def read_turns(self, message):
        blocks = message["content"]
        for block in blocks:
            require(block["type"] != "text" or block["text"].strip(), "text content blocks must be non-empty")
            require(block["type"] != "tool_use" or re.fullmatch(r"[\w-]+", block["id"]), "tool_use.id is malformed")
            if block["type"] == "thinking":
                require(block.get("signature"), "thinking.signature: Field required")
                require(set(block) == {"type", "thinking", "signature"}, "thinking: Extra inputs are not permitted")
        if message["role"] == "user":
            results = [read_result(block) for block in blocks if block["type"] == "tool_result"]
            require(all(block["type"] == "text" for block in blocks[len(results) :]), "tool_result must come first")
            text = "\n\n".join(block["text"] for block in blocks[len(results) :])
            return [*results, Turn("user", text)] if text else results
        thoughts = [(block["thinking"], block["signature"]) for block in blocks if block["type"] == "thinking"]
        require(
            not thoughts or "thinking" in blocks[0]["type"], "An assistant message must start with a thinking block"
        )
        calls = [Call(block["name"], block["input"], block["id"]) for block in blocks if block["type"] == "tool_use"]
        return [Turn("assistant", text_of(blocks), calls, thoughts=thoughts)]

    def write(self, request, reply, signature):
        text = [{"type": "text", "text": reply.text}] if reply.text else []
        stop_reason = "max_tokens" if reply.cut_off else "tool_use" if reply.calls else "end_turn"
        return stream(
            [thinking(reply.thought, signature), *text, *map(tool_use, reply.calls)], stop_reason, reply.usage
        )


def read_result(block):
    content = block["content"]
    images = sum(part["type"] == "image" for part in content) if isinstance(content, list) else 0
    return Turn("tool", text_of(content), answers=block["tool_use_id"], images=images)
