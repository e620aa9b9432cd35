"""Chat Completions, plain and with each of the ways in which servers add reasoning to it."""

import json
import re

from tests.support.wires.server import Invalid, StandIn, require, text_of
from tests.support.wires.view import Call, Raw, Request, Turn


def completion(message, finish_reason="stop", usage=(100, 0, 10)):
    choice = {"index": 0, "message": {"role": "assistant"} | message, "finish_reason": finish_reason}
    body = {"id": "chatcmpl-1", "object": "chat.completion", "created": 1, "model": "served", "choices": [choice]}
    if usage:
        sent, cached, made = usage
        counts = {"prompt_tokens": sent, "completion_tokens": made, "total_tokens": sent + made}
        body["usage"] = counts | {"prompt_tokens_details": {"cached_tokens": cached}}
    return Raw(body)


def tool_call(call):
    return {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.text}}


class Chat(StandIn):
    model = "openai/stand-in"
    signs = False

    def read(self, body, path):
        require(path == "/v1/chat/completions", f"Nothing is served at {path}")
        require(not body.get("stream"), "This stand-in does not stream")
        system, *messages = body["messages"]
        require(system["role"] == "system", "The system prompt must come first")
        tools = [tool["function"] for tool in body.get("tools", [])]
        return Request(body["model"], text_of(system["content"]), tools, list(map(self.read_turn, messages)), body)

    def read_turn(self, message):
        content = message.get("content")
        images = sum(part["type"] == "image_url" for part in content) if isinstance(content, list) else 0
        require(not images or message["role"] == "user", "Image URLs are only allowed for messages with role 'user'")
        calls = list(map(read_call, message.get("tool_calls") or []))
        thoughts = self.read_thoughts(message)
        return Turn(message["role"], text_of(content), calls, message.get("tool_call_id"), thoughts, images)

    def write(self, request, reply, signature):
        message = {"content": reply.text or None} | self.write_thought(reply.thought, signature)
        if reply.calls:
            message["tool_calls"] = list(map(tool_call, reply.calls))
        return completion(
            message, "length" if reply.cut_off else "tool_calls" if reply.calls else "stop", reply.usage
        ).body

    def read_thoughts(self, message):
        return []

    def write_thought(self, thought, signature):
        return {}


def read_call(call):
    function = call["function"]
    require(re.fullmatch(r"[\w-]{1,64}", function["name"], re.ASCII), "A function's name does not match the pattern")
    try:
        return Call(function["name"], json.loads(function["arguments"]), call["id"])
    except ValueError:
        raise Invalid("Failed to parse tool call arguments as JSON") from None


class DeepSeek(Chat):
    """`reasoning_content` has no signature, so this one writes its own into the text."""

    model = "deepseek/deepseek-v4-pro"
    bad_signature = "The `reasoning_content` in the thinking mode must be passed back to the API"
    signs = True

    def read_thoughts(self, message):
        thought, _, signature = (message.get("reasoning_content") or "").partition(" #")
        return [(thought, signature)] if thought.strip() else []

    def write_thought(self, thought, signature):
        return {"reasoning_content": f"{thought} #{signature}"}


class OpenRouter(Chat):
    model = "openrouter/anthropic/claude-sonnet-5.5"
    bad_signature = "messages.1.content.0: Invalid `signature` in `thinking` block"
    signs = True

    def read_thoughts(self, message):
        return [(detail.get("text", ""), detail.get("signature")) for detail in message.get("reasoning_details", [])]

    def write_thought(self, thought, signature):
        detail = {"type": "reasoning.text", "text": thought, "signature": signature, "format": "anthropic-claude-v1"}
        return {"reasoning": thought, "reasoning_details": [detail]}


class Gateway(Chat):
    """Sends the reasoning as text, and its signature apart from it, in a block with no text."""

    model = "openai/kimi-behind-a-gateway"
    bad_signature = OpenRouter.bad_signature
    signs = True

    def read_thoughts(self, message):
        return [(block.get("thinking", ""), block.get("signature")) for block in message.get("thinking_blocks", [])]

    def write_thought(self, thought, signature):
        block = {"type": "thinking", "thinking": "", "signature": signature}
        return {"reasoning_content": thought, "thinking_blocks": [block]}
