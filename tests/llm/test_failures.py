"""Outages, limits, spent quotas, silence and overflow."""

import asyncio

import pytest

from agent.errors import ContextOverflow, InputError, ModelUnavailable
from agent.events import ModelRetried, Replied
from tests.llm.talk import Talk, work
from tests.support.wires import Anthropic, Call, Chat, Gemini, Raw, Responses, call, in_order, refuse
from tests.support.wires.anthropic import stream, thinking, tool_use
from tests.support.wires.chat import completion, tool_call

every_wire = pytest.mark.parametrize("wire", [Chat, Anthropic, Responses, Gemini])
LS = Call("shell", {"command": "ls"}, "call_ls")


@every_wire
async def test_passing_faults_are_retried_and_retry_after_is_honoured(serve, wire):
    limited = refuse(429, "Slow down", {"Retry-After": "0.02"})
    server = serve(wire, in_order(refuse(500, "Oops"), refuse(529, "Overloaded"), limited, call("finish")))
    talk = Talk(server)
    await talk.finish()
    assert len(server.requests) == 4
    assert [event.reason for event in talk.of(ModelRetried)] == ["Oops", "Overloaded", "Slow down"]
    first, second, third = (event.wait for event in talk.of(ModelRetried))
    assert 0.001 <= first <= 0.002 <= second <= 0.004 and third == 0.02


async def test_agents_on_one_provider_back_off_together(serve):
    server = serve(Chat, in_order(refuse(429, "Slow down", {"Retry-After": "300"}), call("finish")))
    limited, bystander = Talk(server), Talk(server)
    waiting = [asyncio.create_task(limited.finish())]
    while not limited.of(ModelRetried):
        await asyncio.sleep(0.005)
    waiting.append(asyncio.create_task(bystander.finish()))
    await Talk(serve(Chat, work(3))).finish()
    assert len(server.requests) == 1
    for task in waiting:
        assert task.cancel()


@every_wire
async def test_an_outage_ends_with_the_providers_reason(serve, wire):
    server = serve(wire, in_order(refuse(503, "Down for repairs")))
    with pytest.raises(ModelUnavailable, match=r"is not answering: Down for repairs\.$"):
        await Talk(server, model_retries=2).finish()
    assert len(server.requests) == 3


async def test_an_outage_with_no_reason_names_its_status(serve):
    with pytest.raises(ModelUnavailable, match="HTTP 502, with no reason given"):
        await Talk(serve(Chat, in_order(Raw(b"", 502))), model_retries=0).finish()


@pytest.mark.parametrize(
    ("wire", "refusal"),
    [
        (Responses, refuse(429, "You exceeded your current quota, please check your plan", type="insufficient_quota")),
        (Anthropic, refuse(400, "Your credit balance is too low to access the Anthropic API")),
        (Chat, refuse(402, "Insufficient Balance")),
        (Chat, refuse(429, "Daily limit reached", {"Retry-After": "7200"})),
        (Chat, refuse(429, "Daily limit reached", {"Retry-After": "Thu, 01 Jan 2099 00:00:00 GMT"})),
    ],
)
async def test_a_spent_quota_is_not_retried(serve, wire, refusal):
    server = serve(wire, in_order(refusal))
    with pytest.raises(ModelUnavailable, match=f"is spent: {refusal.body['error']['message']}"):
        await Talk(server).finish()
    assert len(server.requests) == 1


async def test_a_quota_by_the_minute_is_waited_out(serve):
    limited = refuse(429, "You exceeded your current quota. Please retry in 0.01s.")
    assert await Talk(serve(Gemini, in_order(limited, call("finish")))).finish()


@every_wire
@pytest.mark.parametrize(("status", "fix"), [(401, r"Export a valid [A-Z]+_API_KEY"), (404, "Check --model")])
async def test_a_wrong_key_or_name_is_bad_input_at_first_and_an_outage_later(serve, wire, status, fix):
    talk = Talk(serve(wire, in_order(refuse(status, "No such thing"))))
    with pytest.raises(InputError, match=rf"^[^\n{{]*: No such thing\. {fix}"):
        await talk.finish()
    talk = Talk(serve(wire, in_order(call("shell", command="ls"), refuse(status, "No such thing"))))
    with pytest.raises(ModelUnavailable, match="No such thing"):
        await talk.finish()


HALF = stream([thinking("Doomed", "sig"), tool_use(LS)])[:-3]


@pytest.mark.parametrize(
    ("wire", "half"),
    [
        (Chat, Raw(b'{"choices": [', then="stall")),
        (Chat, Raw(b'{"choices": [', then="drop")),
        (Chat, completion({"content": "Doomed", "tool_calls": [tool_call(LS)]}, "error")),
        (Anthropic, Raw(HALF, then="stall")),
        (Anthropic, Raw(HALF)),
        (Anthropic, Raw([*HALF, {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}])),
    ],
)
async def test_half_a_reply_is_thrown_away_and_asked_for_again(serve, wire, half):
    talk = Talk(serve(wire, in_order(half, call("finish"))), model_timeout=0.5)
    await talk.finish()
    assert talk.of(ModelRetried) and talk.ran == []
    assert "Doomed" not in repr(talk.events)


@pytest.mark.parametrize(
    ("wire", "refusal", "window"),
    [
        (Chat, refuse(400, "the request exceeds the available context size", n_ctx=8192), 8192),
        (Chat, refuse(400, "This model's maximum context length is 32768 tokens. You sent 40000"), 32768),
        (Anthropic, refuse(400, "prompt is too long: 210000 tokens > 200000 maximum"), 200000),
        (Gemini, refuse(400, "The input token count (9) exceeds the maximum number of tokens allowed (65536)"), 65536),
        (Responses, refuse(400, "Your input exceeds the context window of this model"), None),
        (Chat, refuse(413, "Request Entity Too Large"), None),
    ],
)
async def test_an_overflow_gives_the_window_if_the_server_states_it(serve, wire, refusal, window):
    conversation = await Talk(serve(wire, in_order(refusal))).open()
    before = conversation.model.window
    with pytest.raises(ContextOverflow) as raised:
        await conversation.turn()
    assert raised.value.window == window
    assert conversation.model.window == (window or before)


async def test_the_fallback_takes_over_without_the_other_models_reasoning(serve, monkeypatch):
    main = serve(Anthropic, in_order(call("shell", command="ls"), refuse(529, "Overloaded")))
    spare = serve(Responses, work(3))
    monkeypatch.setenv("OPENAI_BASE_URL", spare.url)
    talk = Talk(main, fallback_model=spare.model, model_retries=1)
    await talk.finish()

    assert [reply.model for reply in talk.of(Replied)] == [main.model, *[spare.model] * 3]
    assert len(main.requests) == 3 and spare.refusals == []
    assert [len(turn.thoughts) for turn in spare.requests[-1].replies] == [0, 1, 1]
    assert talk.of(ModelRetried)[-1].reason == f"Overloaded. Using {spare.model}"


async def test_a_fallback_that_fails_too_leaves_the_run_resumable(serve):
    def policy(request):
        return refuse(503, "Down") if request.model == "stand-in" else refuse(404, "No such model")

    with pytest.raises(ModelUnavailable, match=r"so did its fallback.*No such model"):
        await Talk(serve(Chat, policy), fallback_model="openai/spare", model_retries=0).finish()
