"""Models with no tool calls of their own, and Ollama."""

import json

import pytest

from agent.errors import ModelError
from agent.events import Replied
from agent.llm import Tool, count_tokens
from tests.llm.talk import Finish, Talk
from tests.support.wires import Chat, Reply, call, in_order, refuse, say


def without_tools(when_given_tools):
    def policy(request):
        if request.tools:
            return when_given_tools(request)
        done = request.prompt.count("Result of shell")
        tool, arguments = ("shell", {"command": f"echo {done}"}) if done < 2 else ("finish", {})
        return say(json.dumps({"thought": "Next.", "tool": tool, "arguments": arguments}))

    return policy


def dropped_silently(request):
    return Reply("Sure! First I would...", usage=(count_tokens(request.prompt) + 10, 0, 5))


@pytest.mark.parametrize(
    ("server_does", "wasted"),
    [
        (lambda request: refuse(400, "smol does not support tools"), 1),
        (lambda request: refuse(400, '"auto" tool choice requires --enable-auto-tool-choice'), 1),
        (dropped_silently, 1),
        (lambda request: say("Sure! First I would..."), 3),
    ],
    ids=["Ollama refuses", "vLLM refuses", "dropped, as its usage shows", "dropped without a sign"],
)
async def test_a_model_without_tool_calls_works_through_a_schema(serve, server_does, wasted):
    server = serve(Chat, without_tools(server_does))
    talk = Talk(server)
    conversation = await talk.open()
    while not talk.ran:
        await conversation.turn()
    await talk.finish()

    assert [command for command, _ in talk.ran] == ["echo 0", "echo 1"]
    assert sum(bool(request.tools) for request in server.requests) == wasted
    last = server.requests[-1]
    options = last.body["response_format"]["json_schema"]["schema"]["anyOf"]
    assert [option["properties"]["tool"]["enum"] for option in options] == [["shell"], ["finish"]]
    assert "Runs a command." in last.system
    assert [turn.role for turn in last.turns] == ["user", "assistant"] * len(last.replies) + ["user"]
    assert talk.of(Replied)[-1].text == "Next."


async def test_a_call_written_as_text_does_not_count_under_a_schema_either(serve):
    with pytest.raises(ModelError, match="unusable"):
        await Talk(serve(Chat, in_order(say('{"name": "finish", "arguments": {}}')))).finish()


async def test_a_model_that_has_made_a_call_keeps_its_tools(serve):
    server = serve(Chat, in_order(call("shell", command="ls"), *[say("Hmm.")] * 4, call("finish")))
    await Talk(server).finish()
    assert all(request.tools for request in server.requests)


async def test_a_native_call_takes_a_mistaken_switch_back(serve):
    server = serve(Chat, in_order(*[say("Hmm.")] * 3, call("shell", command="ls"), call("finish")))
    await Talk(server).finish()
    assert [bool(request.tools) for request in server.requests] == [True, True, True, False, True]


async def test_a_note_under_a_schema_comes_back_as_prose(serve):
    server = serve(Chat, in_order(refuse(400, "does not support tools"), say('{"thought": "Half done."}')))
    talk = Talk(server)
    await (await talk.open()).turn(prose=True)
    assert talk.events[-1].text == "Half done."


async def test_size_limits_stay_out_of_the_servers_schema_and_are_still_enforced(serve):
    replies = [say(json.dumps({"tool": "finish", "arguments": {"summary": text}})) for text in ("long", "ok")]
    server = serve(Chat, in_order(refuse(400, "does not support tools"), *replies))
    talk = Talk(server)
    talk.tools = [Tool("finish", "Ends.", Finish, schemas={"summary": {"type": "string", "maxLength": 2}})]
    assert await talk.finish() == Finish(summary="ok")
    assert "maxLength" not in json.dumps(server.requests[1].body["response_format"])


class Ollama(Chat):
    model = "ollama/qwen3"
    prefix = ""

    def read(self, body, path):
        return super().read(body, path.replace("/api/chat", "/v1/chat/completions"))

    def write(self, request, reply, signature):
        calls = [{"function": {"name": made.name, "arguments": made.arguments}} for made in reply.calls]
        message = {"role": "assistant", "content": "", "tool_calls": calls}
        return {"model": request.model, "message": message, "done": True, "prompt_eval_count": 90, "eval_count": 9}


@pytest.mark.parametrize(("settings", "window"), [({}, 32768), ({"context_window": 8192}, 8192)])
async def test_ollama_is_told_the_window_that_the_run_budgets_for(serve, settings, window):
    server = serve(Ollama, in_order(call("finish")))
    conversation = await Talk(server, **settings).open()
    assert await conversation.turn()
    assert server.requests[0].body["options"]["num_ctx"] == conversation.model.window == window
    assert server.requests[0].tools == {"shell", "finish"}
