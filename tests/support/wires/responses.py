"""OpenAI's Responses API, used statelessly: reasoning comes back only as encrypted content."""

import json

from tests.support.wires.server import StandIn, require, text_of
from tests.support.wires.view import Call, Request, Turn


class Responses(StandIn):
    model = "openai/responses/gpt-6.2-sol"
    bad_signature = "invalid_encrypted_content: The encrypted content for item rs_1 could not be verified"

    def read(self, body, path):
        require(path == "/v1/responses", f"Nothing is served at {path}")
        require(body.get("store") is False, "This stand-in stores nothing")
        require("cache_control" not in json.dumps(body), "Unknown parameter: cache_control")
        require(all(tool.get("strict") is False for tool in body.get("tools", [])), "Strict tools need every argument")
        system, turns = body.get("instructions") or "", []
        for item in body["input"]:
            kind, role = item.get("type", "message"), item.get("role")
            if role in ("system", "developer"):
                system += text_of(item["content"])
            elif role == "user":
                turns.append(Turn("user", text_of(item["content"])))
            elif kind == "function_call_output":
                output = item["output"]
                images = sum(part["type"] == "input_image" for part in output) if isinstance(output, list) else 0
                turns.append(Turn("tool", text_of(output), answers=item["call_id"], images=images))
            else:
                if turns[-1].role != "assistant":
                    turns.append(Turn("assistant"))
                add_item(turns[-1], kind, item)
        return Request(body["model"], system, body.get("tools", []), turns, body)

    def write(self, request, reply, signature):
        number = len(request.turns)
        thought = {
            "type": "reasoning",
            "id": f"rs_{number}",
            "summary": [{"type": "summary_text", "text": reply.thought}],
        }
        if "reasoning.encrypted_content" in request.body.get("include", []):
            thought["encrypted_content"] = signature
        output = [thought]
        if reply.text:
            content = [{"type": "output_text", "text": reply.text, "annotations": []}]
            message = {"type": "message", "id": f"msg_{number}", "role": "assistant", "status": "completed"}
            output.append(message | {"content": content})
        for call in reply.calls:
            item = {"type": "function_call", "id": f"fc_{call.id}", "status": "completed"}
            output.append(item | {"call_id": call.id, "name": call.name, "arguments": call.text})
        sent, cached, made = reply.usage
        usage = {"input_tokens": sent, "output_tokens": made, "total_tokens": sent + made}
        usage |= {"input_tokens_details": {"cached_tokens": cached}, "output_tokens_details": {"reasoning_tokens": 5}}
        status = {"status": "completed"}
        if reply.cut_off:
            status = {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
        head = {"id": f"resp_{number}", "object": "response", "created_at": 1, "model": request.model}
        return head | status | {"output": output, "usage": usage}


def add_item(turn, kind, item):
    if kind == "reasoning":
        require(item.get("encrypted_content"), "Item not found. Items are not persisted when `store` is set to false")
        require(not turn.text and not turn.calls, "A reasoning item was provided without its required following item")
        turn.thoughts.append((text_of(item["summary"]), item["encrypted_content"]))
    elif kind == "function_call":
        require(len(item["call_id"]) <= 64, "call_id is too long")
        turn.calls.append(Call(item["name"], json.loads(item["arguments"]), item["call_id"]))
    else:
        turn.text += text_of(item["content"])
