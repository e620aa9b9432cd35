"""Reasoning crosses turns and resumes on every wire, and never reaches another model."""

import base64
import itertools
import json

import pytest

from agent.errors import ModelError
from agent.events import Replied, SignaturesRefused, ToolAnswered
from tests.llm.talk import Talk, work
from tests.support.wires import (
    SIGNING_WIRES,
    Anthropic,
    Call,
    Chat,
    DeepSeek,
    Gemini,
    Reply,
    Responses,
    call,
    in_order,
    say,
)

PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
every_wire = pytest.mark.parametrize("wire", SIGNING_WIRES)


@every_wire
async def test_reasoning_goes_back_signed_across_turns_and_resumes(serve, wire):
    server = serve(wire, work(4))
    talk = Talk(server)
    conversation = await talk.open()
    await conversation.turn()
    conversation.say("Carry on.")
    await conversation.turn()
    await (await talk.open()).turn()
    await talk.finish()

    assert server.refusals == []
    assert len(server.requests) == 5
    thoughts = [turn.thoughts for turn in server.requests[-1].replies]
    assert [[text for text, signature in turn if signature] for turn in thoughts] == [
        [f"Thought {n} ✓"] for n in range(4)
    ]


@every_wire
async def test_several_calls_and_prose_keep_their_reasoning(serve, wire):
    several = Reply("Both.", [Call("shell", {"command": "a"}), Call("shell", {"command": "b"})])
    server = serve(wire, in_order(several, say("Done, I think."), say(""), call("finish")))
    await Talk(server).finish()
    assert server.refusals == []
    assert server.requests[-1].results == ["ran a", "ran b"]
    assert [len(turn.thoughts) for turn in server.requests[-1].replies] == [1, 1, 0]


def drop_reasoning(events):
    events[1] = events[1].model_copy(update={"model": "another"})


def alter_reasoning(events):
    written = events[1].model_dump_json().replace("Thought 0", "Thought X")
    for call_ in events[1].message["tool_calls"]:
        if sealed := call_["id"].partition("__thought__")[2]:
            written = written.replace(sealed, base64.b64encode(b"another signature").decode())
    events[1] = Replied.model_validate_json(written)


def edit_history(events):
    events[0] = events[0].model_copy(update={"system": "You do something else."})


@every_wire
@pytest.mark.parametrize("damage", [drop_reasoning, alter_reasoning, edit_history])
async def test_the_stand_ins_refuse_a_damaged_history(serve, wire, damage):
    server = serve(wire, work(2))
    talk = Talk(server)
    await (await talk.open()).turn()
    damage(talk.events)
    try:
        await talk.finish()
    except ModelError:
        assert server.refusals
    else:
        # An edit makes it another conversation, which Claude lets go on without signatures.
        assert server.refusals and talk.of(SignaturesRefused)


@pytest.mark.parametrize("wire", [Chat, Anthropic, Responses, Gemini])
async def test_the_stand_ins_refuse_a_call_without_its_result(serve, wire):
    server = serve(wire, work(2))
    await Talk(server).finish()
    request = server.requests[-1]
    body = json.loads(json.dumps(request.body))
    history = body.get("messages") or body.get("input") or body["contents"]
    history.remove(next(entry for entry in history if "ran echo 0" in json.dumps(entry)))
    assert server.respond(json.dumps(body).encode(), request.path, {}).status == 400


@pytest.mark.parametrize(("first", "second"), list(itertools.permutations([Anthropic, Responses, Gemini, DeepSeek], 2)))
async def test_reasoning_never_goes_to_another_model(serve, first, second):
    before, after = serve(first, work(3)), serve(second, work(3))
    talk = Talk(before)
    conversation = await talk.open()
    await conversation.turn()
    await conversation.turn()
    await talk.finish(model=after.model, api_base=after.url)

    assert after.refusals == []
    sent = json.dumps(after.requests[0].body)
    assert "Thought" not in sent and "thoughts" not in sent and "__thought__" not in sent
    assert [turn.thoughts for turn in after.requests[0].replies] == [[], []]
    assert after.requests[0].results == ["ran echo 0", "ran echo 1"]


async def test_a_call_has_a_short_id_though_its_signature_rides_in_it(serve):
    talk = Talk(serve(Gemini, work(1)))
    await talk.finish()
    assert "__thought__" not in talk.of(ToolAnswered)[0].call_id


@pytest.mark.parametrize(
    ("wire", "model", "images"),
    [(Anthropic, None, 1), (Responses, None, 1), (Gemini, None, 1), (Chat, "openai/gpt-4o", 1), (Chat, None, 0)],
)
async def test_images_reach_a_model_that_sees_and_stay_in_its_history(serve, tmp_path, wire, model, images):
    server = serve(wire, work(2))
    talk = Talk(server, model=model or wire.model)
    (tmp_path / "shot.png").write_bytes(base64.b64decode(PIXEL))
    talk.images = [str(tmp_path / "shot.png")]
    await talk.finish()
    assert server.refusals == []
    assert json.dumps(server.requests[-1].body).count(PIXEL) == 2 * images
