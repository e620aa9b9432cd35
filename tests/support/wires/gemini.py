"""Gemini's generateContent. The signature rides on a turn's first call, and holds the reasoning itself."""

import base64
import json
import re
from dataclasses import replace

from tests.support.wires.server import StandIn, require
from tests.support.wires.view import Call, Request, Turn

# The documented stand-in for a signature, for calls that another model made.
PLACEHOLDER = base64.b64encode(b"skip_thought_signature_validator").decode()


class Gemini(StandIn):
    model = "gemini/gemini-4-hydrogen"
    prefix = "/v1beta"
    bad_signature = "Corrupted thought signature."

    def read(self, body, path):
        found = re.match(r"/v1beta/models/([^:]+):generateContent", path)
        require(found, f"Nothing is served at {path}")
        require("$ref" not in json.dumps(body.get("tools")), 'Unknown name "$ref"')
        system = "".join(part["text"] for part in either(body, "systemInstruction", {}).get("parts", []))
        tools = [tool for group in body.get("tools", []) for tool in either(group, "functionDeclarations")]
        turns, waiting = [], []
        for content in body["contents"]:
            if content["role"] == "model":
                turns.append(read_reply(content["parts"], len(turns)))
                waiting = list(turns[-1].calls)
                continue
            for part in content["parts"]:
                if result := either(part, "functionResponse"):
                    require(waiting and waiting[0].name == result["name"], "A function response matches no call")
                    text = result["response"].get("content", json.dumps(result["response"]))
                    turns.append(Turn("tool", text, answers=waiting.pop(0).id, images=len(result.get("parts", []))))
                elif either(part, "inlineData"):
                    turns[-1].images += 1
                else:
                    turns.append(Turn("user", part["text"]))
        return Request(found[1], system, tools, turns, body)

    def write(self, request, reply, signature):
        parts = [{"text": reply.text}] if reply.text else []
        parts += [{"functionCall": {"name": call.name, "args": call.arguments}} for call in reply.calls]
        sealed = base64.b64encode(json.dumps([reply.thought, signature]).encode()).decode()
        if parts:
            parts[bool(reply.text and reply.calls)]["thoughtSignature"] = sealed
        content = {"role": "model", "parts": [{"text": "A summary of my thoughts.", "thought": True}, *parts]}
        sent, cached, made = reply.usage
        usage = {"promptTokenCount": sent, "cachedContentTokenCount": cached, "candidatesTokenCount": made}
        candidate = {"content": content, "finishReason": "MAX_TOKENS" if reply.cut_off else "STOP"}
        return {"candidates": [candidate], "usageMetadata": usage | {"totalTokenCount": sent + made}}


def either(value, name, default=None):
    """The API takes each field in camel case or in snake case."""
    return value.get(name, value.get(re.sub("[A-Z]", lambda upper: f"_{upper[0].lower()}", name), default))


def read_reply(parts, place):
    turn = Turn("assistant")
    for part in parts:
        signature = either(part, "thoughtSignature")
        if made := either(part, "functionCall"):
            require(signature or turn.calls, "Function call is missing a thought_signature in functionCall parts")
            turn.calls.append(Call(made["name"], made["args"], f"{place}-{len(turn.calls)}"))
        elif not part.get("thought"):
            turn = replace(turn, text=turn.text + part["text"])
        if signature and signature != PLACEHOLDER:
            turn.thoughts.append(unsealed(signature))
    return turn


def unsealed(signature):
    try:
        thought, inner = json.loads(base64.b64decode(signature))
    except ValueError:
        return "", signature
    return thought, inner
