"""A signature goes back only with the text that it was made for, and a rejected one is dropped once."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent.errors import ModelError
from agent.events import Replied, SignaturesRefused
from agent.llm.reasoning import settled
from tests.llm.talk import Talk, work
from tests.support.wires import Anthropic, Call, Chat, Gateway, Gemini, OpenRouter, Raw, Responses, call, in_order
from tests.support.wires.anthropic import stream, thinking, tool_use
from tests.support.wires.chat import completion, tool_call

LS = Call("shell", {"command": "ls"}, "call_ls")
TEXT = {"type": "text", "text": "Looking."}
USE = tool_use(LS)
REDACTED = {"type": "redacted_thinking", "data": "sealed"}
REJECTION = {"type": "error", "error": {"type": "invalid_request_error", "message": Anthropic.bad_signature}}

ANTHROPIC_SHAPES = {
    "signed": ([thinking("A", "sigA"), TEXT, USE], [thinking("A", "sigA"), TEXT, USE]),
    "signed, and a bare one": (
        [thinking("A", "sigA"), TEXT, thinking("", "x1"), USE],
        [thinking("A", "sigA"), TEXT, USE],
    ),
    "late signature": ([thinking("AB"), TEXT, thinking("", "sigA"), USE], [thinking("AB", "sigA"), TEXT, USE]),
    "signature after the call": ([thinking("A"), USE, thinking("", "sigA")], [thinking("A", "sigA"), USE]),
    "signature alone": ([thinking("", "sigA"), USE], [thinking("", "sigA"), USE]),
    "several": ([thinking("A", "sigA"), REDACTED, TEXT, thinking("B", "sigB"), USE],) * 2,
    "signed beside unsigned": ([thinking("A", "sigA"), thinking("B"), USE], [thinking("A", "sigA"), USE]),
    "two late signatures": ([thinking("A"), TEXT, thinking("", "x1"), thinking("", "x2"), USE], [TEXT, USE]),
}


@pytest.mark.parametrize(("held", "sent"), ANTHROPIC_SHAPES.values(), ids=ANTHROPIC_SHAPES)
async def test_shapes_on_a_wire_of_blocks(serve, held, sent):
    server = serve(Anthropic, in_order(Raw(stream(held)), call("finish")), strict=False)
    await Talk(server).finish()
    assert server.requests[1].body["messages"][1]["content"] == sent


ONE_STRING_SHAPES = {
    "signed": ("A", [thinking("A", "sigA")], [thinking("A", "sigA")]),
    "signed, and a bare one": ("A", [thinking("A", "sigA"), thinking("", "x1")], [thinking("A", "sigA")]),
    "late signature": ("A", [thinking("", "sigA")], [thinking("A", "sigA")]),
    "late signature, unsigned block": ("A", [thinking("A"), thinking("", "sigA")], [thinking("A", "sigA")]),
    "signature alone": (None, [thinking("", "sigA")], [thinking("", "sigA")]),
    "several signed": ("AB", [thinking("A", "sigA"), thinking("B", "sigB")], None),
    "several bare": ("A", [thinking("", "x1"), thinking("", "x2")], None),
    "signed beside unsigned": ("AB", [thinking("A", "sigA"), thinking("B")], None),
    "signed beside loose text": ("AB", [thinking("A", "sigA")], None),
}


async def sent_back(serve, model, fields):
    first = completion({"tool_calls": [tool_call(LS)], **fields}, "tool_calls")
    server = serve(Chat, in_order(first, call("finish")))
    await Talk(server, model=model).finish()
    return server.requests[1].body["messages"][2]


@pytest.mark.parametrize("model", [Gateway.model, "deepseek/deepseek-v4-pro"])
@pytest.mark.parametrize(("text", "held", "sent"), ONE_STRING_SHAPES.values(), ids=ONE_STRING_SHAPES)
async def test_shapes_on_a_wire_with_room_for_one(serve, model, text, held, sent):
    message = await sent_back(serve, model, {"reasoning_content": text, "thinking_blocks": held})
    assert message.get("thinking_blocks") == sent
    assert (message.get("reasoning_content") or "").strip() == (text or "")
    assert "provider_specific_fields" not in message


@pytest.mark.parametrize("provider", ["openai", "litellm_proxy"])
async def test_claude_behind_a_gateway_keeps_each_block(serve, provider):
    blocks = [thinking("A", "sigA"), thinking("B", "sigB")]
    message = await sent_back(
        serve, f"{provider}/claude-sonnet-5-5", {"reasoning_content": "AB", "thinking_blocks": blocks}
    )
    assert message["thinking_blocks"] == blocks


async def test_a_late_signature_keeps_its_type(serve):
    late = {"type": "reasoning.text", "signature": "sigA", "format": "anthropic-claude-v1", "index": 1}
    details = [{"type": "reasoning.text", "text": "A", "format": "unknown", "index": 0}, late]
    message = await sent_back(serve, OpenRouter.model, {"reasoning": "A", "reasoning_details": details})
    assert message["reasoning_details"] == [late | {"text": "A", "index": 0}]


async def test_encrypted_details_go_back_as_they_came(serve):
    details = [
        {"type": "reasoning.summary", "summary": "A", "format": "openai-responses-v1"},
        {"type": "reasoning.encrypted", "data": "sealed", "id": "rs_1", "format": "openai-responses-v1"},
    ]
    message = await sent_back(serve, "openrouter/openai/gpt-6.2-sol", {"reasoning": "A", "reasoning_details": details})
    assert message["reasoning_details"] == details


@given(st.lists(st.tuples(st.sampled_from(["", "A", "B"]), st.booleans()), max_size=4), st.booleans())
def test_no_signature_ever_moves_to_text_that_had_its_own(shapes, room_for_one):
    held = [thinking(text, f"sig{n}" if signed else "") for n, (text, signed) in enumerate(shapes)]
    kept = settled({"thinking_blocks": held}, room_for_one=room_for_one).get("thinking_blocks", [])
    for block in kept:
        if block.get("signature") and block not in held:
            assert [other["signature"] for other in held if other["signature"]] == [block["signature"]]
            assert block["thinking"] == "".join(other["thinking"] for other in held)
    assert len(kept) <= 1 or not room_for_one


def rejecting(serve, wire, events=None, times=1):
    """Rejects the third request, with a status or else after streaming `events`."""

    def policy(request):
        if not 3 <= len(server.requests) < 3 + times:
            return work(4)(request)
        refusal = server.reject_signature(request)
        return refusal if events is None else Raw([*events, REJECTION])

    server = serve(wire, policy)
    return server


@pytest.mark.parametrize(
    ("wire", "events"),
    [(Anthropic, None), (Anthropic, stream([thinking("Doomed")])[:-3]), (OpenRouter, None), (Gateway, None)],
    ids=["at once", "after more reasoning", "OpenRouter", "gateway"],
)
async def test_a_rejected_signature_is_left_out_from_then_on(serve, wire, events):
    server = rejecting(serve, wire, events)
    talk = Talk(server)
    conversation = await talk.open()
    for _ in range(3):
        await conversation.turn()
    await talk.finish()

    assert server.refusals == []
    assert len(server.requests) == 6
    assert len(talk.of(SignaturesRefused)) == 1
    for request in server.requests[3:]:
        sent = json.dumps(request.body)
        assert "signature" not in sent
        assert all(f"Thought {n}" in sent for n in range(len(request.replies)))
    assert "Doomed" not in repr(talk.events)


async def test_a_second_rejection_is_an_error(serve):
    server = rejecting(serve, Anthropic, times=5)
    with pytest.raises(ModelError, match="Invalid `signature`"):
        await Talk(server).finish()
    assert len(server.requests) == 4


@pytest.mark.parametrize(
    ("wire", "events"),
    [(Anthropic, stream([TEXT])[:-3]), (Anthropic, stream([USE])[:2]), (Responses, None), (Gemini, None)],
    ids=["after text", "after a call", "encrypted content", "thought signature"],
)
async def test_any_other_rejection_is_an_ordinary_error(serve, wire, events):
    server = rejecting(serve, wire, events)
    talk = Talk(server)
    with pytest.raises(ModelError, match="refused the request"):
        await talk.finish()
    assert len(server.requests) == 3 and server.refusals == []
    assert len(talk.of(Replied)) == 2
    assert not talk.of(SignaturesRefused)


async def test_a_gateway_may_report_the_rejection_inside_a_reply(serve):
    def policy(request):
        if len(server.requests) != 2:
            return work(2)(request)
        server.reject_signature(request)
        failed = completion({"content": "", "reasoning": "Doomed"}, "error")
        failed.body["choices"][0]["error"] = {"code": 400, "message": OpenRouter.bad_signature}
        return failed

    server = serve(OpenRouter, policy)
    talk = Talk(server)
    await talk.finish()
    assert len(talk.of(SignaturesRefused)) == 1
    assert "Doomed" not in repr(talk.events)
