"""The loop against replies that are broken, cut off, empty or interrupted."""

import asyncio
import json

import pytest

from agent.errors import ModelError
from agent.events import Prompted, Replied, ToolAnswered
from agent.llm import Tool
from tests.llm.talk import Finish, Shell, Talk, work
from tests.support.wires import Anthropic, Call, Chat, Gemini, Raw, Reply, Responses, call, in_order, say
from tests.support.wires.chat import completion, tool_call

FOUR_WIRES = [Chat, Anthropic, Responses, Gemini]


def raw(name, arguments, call_id=None):
    return Reply(calls=[Call(name, arguments, call_id)])


@pytest.mark.parametrize(
    ("reply", "named"),
    [
        (raw("shell", '{"command": "ls"'), "not valid JSON"),
        (raw("shell", '{"command": "ls", "timeout": NaN}'), "NaN is not a JSON value"),
        (raw("shell", '["ls"]'), "must be a JSON object"),
        (raw("shell", ""), "command: Field required"),
        (call("shell", command=["ls"]), "command: Input should be a valid string"),
        (call("bash now", command="ls"), "no tool named 'bash now'. The tools are: shell, finish"),
    ],
)
async def test_a_bad_call_is_not_run_and_its_result_names_the_fault(serve, reply, named):
    server = serve(Chat, in_order(reply, call("finish")))
    talk = Talk(server)
    await talk.finish()
    assert named in server.requests[1].results[0]
    assert talk.ran == [] and talk.of(ToolAnswered)[0].invalid
    assert server.refusals == []


@pytest.mark.parametrize(
    ("arguments", "command"),
    [('{"command": "a\nb"}', "a\nb"), ('{"command": "a", "timeout": null}', "a"), ('{"command": "\\ud800"}', "\ufffd")],
)
async def test_a_slip_with_one_meaning_is_let_through(serve, arguments, command):
    server = serve(Chat, in_order(raw("shell", arguments), call("finish")))
    talk = Talk(server)
    await talk.finish()
    assert talk.ran == [(command, "7-1-0")]
    assert server.refusals == []


@pytest.mark.parametrize("wire", FOUR_WIRES)
async def test_surrogates_and_nuls_break_neither_the_store_nor_the_next_request(serve, wire):
    server = serve(wire, in_order(call("shell", "a\ud83d\0", command="b\udc00"), call("finish")))
    talk = Talk(server)
    await talk.finish()
    assert talk.of(Replied)[0].text == "a\ufffd\ufffd"
    assert talk.ran[0][0] == "b\ufffd"


async def test_missing_and_repeated_ids_are_made_unique(serve):
    calls = [
        Call("shell", {"command": name}, call_id) for name, call_id in zip("abc", ["same", "same", ""], strict=True)
    ]
    server = serve(Chat, in_order(Reply(calls=calls), Reply(calls=calls), call("finish")))
    await Talk(server).finish()
    assert server.refusals == []
    assert server.requests[-1].results == ["ran a", "ran b", "ran c"] * 2


@pytest.mark.parametrize("wire", FOUR_WIRES)
async def test_a_call_that_was_cut_off_never_runs_even_if_it_parses(serve, wire):
    cut = Reply(calls=[Call("shell", {"command": "rm -rf build"})], cut_off=True)
    server = serve(wire, in_order(cut, call("finish")))
    talk = Talk(server)
    await talk.finish()
    assert talk.ran == []
    assert "Send less" in json.dumps(server.requests[1].body)


@pytest.mark.parametrize(
    "reply",
    [
        Raw(completion({}).body | {"choices": []}),
        completion({"content": None}),
        say("All done, and the tests pass."),
        say('{"name": "finish", "arguments": {}}'),
        say('<tool_call>{"name": "finish", "arguments": {}}</tool_call>'),
        call("nonsense"),
    ],
    ids=["no choices", "no content", "prose", "call as JSON", "call in tags", "unknown tool"],
)
async def test_unusable_replies_are_corrected_then_stop_and_a_resume_tries_afresh(serve, reply):
    server = serve(Chat, in_order(*[reply] * 7, call("finish")))
    talk = Talk(server, model="openai/gpt-4o")
    with pytest.raises(ModelError, match="5 unusable replies in a row"):
        await talk.finish()
    assert len(server.requests) == 5
    assert await talk.finish() == Finish()
    assert server.refusals == []


async def test_a_good_call_starts_the_count_again(serve):
    round_ = [*[say("Hmm.")] * 4, call("shell", command="ls")]
    assert await Talk(serve(Chat, in_order(*round_, *round_, call("finish"))), model="openai/gpt-4o").finish()


async def test_prose_is_an_answer_when_it_was_asked_for(serve):
    server = serve(Chat, in_order(say("A note."), call("finish")))
    talk = Talk(server)
    assert await (await talk.open()).turn(prose=True) is None
    assert talk.events[-1].text == "A note." and not talk.of(Prompted)
    await talk.finish()
    assert server.refusals == []


async def test_a_refusal_stops_at_once_and_its_calls_never_run(serve):
    calls = [tool_call(Call("shell", {"command": "ls"}, "a"))]
    talk = Talk(serve(Chat, in_order(completion({"tool_calls": calls}, "content_filter"), call("finish"))))
    with pytest.raises(ModelError, match="refused to answer"):
        await talk.finish()
    assert await talk.finish() and talk.ran == []


async def test_after_a_kill_between_calls_each_gets_one_result_under_the_same_key(serve):
    server = serve(Anthropic, in_order(Reply(calls=[Call("shell", {"command": c}) for c in "abc"]), call("finish")))
    talk = Talk(server)
    keys = []

    async def killed_in_the_second(arguments, key):
        keys.append(key)
        if len(keys) == 2:
            raise asyncio.CancelledError
        return await talk.shell(arguments, key)

    talk.tools[0] = Tool("shell", "Runs a command.", Shell, killed_in_the_second)
    with pytest.raises(asyncio.CancelledError):
        await talk.finish()
    assert (await talk.open()).pending
    await talk.finish()
    assert keys == ["7-1-0", "7-1-1", "7-1-1", "7-1-2"]
    assert [request.results for request in server.requests] == [[], ["ran a", "ran b", "ran c"]]


async def test_a_decision_stays_pending_until_it_is_answered(serve):
    both = Reply(calls=[Call("finish", {"summary": "early"}), Call("shell", {"command": "ls"})])
    server = serve(Anthropic, in_order(both, call("finish", summary="late")))
    talk = Talk(server)
    assert await talk.finish() == await talk.finish() == Finish(summary="early")
    assert len(server.requests) == 1

    conversation = await talk.open()
    conversation.answer("The checks failed.")
    conversation.say("A word from the user.")
    assert await talk.finish() == Finish(summary="late")
    assert server.refusals == []
    assert [turn.text for turn in server.requests[1].turns[-3:]] == [
        "The checks failed.",
        "ran ls",
        "A word from the user.",
    ]


@pytest.mark.parametrize(("usage", "low", "high"), [((5000, 0, 300), 5301, 5320), ((3, 0, 1), 80, 200)])
async def test_the_size_is_anchored_on_reported_usage_where_that_is_credible(serve, usage, low, high):
    talk = Talk(serve(Chat, lambda request: Reply(calls=work(1)(request).calls, usage=usage)))
    conversation = await talk.open()
    await conversation.turn()
    assert low <= conversation.size.tokens <= high
    assert (await talk.open()).size.tokens == conversation.size.tokens
