"""Cache markers and keys on the wire, and what a reply is said to have cost."""

import asyncio
import json

import pytest

from agent.config import Price
from agent.events import Replied
from agent.llm import pacing
from agent.llm.library import litellm
from agent.records import Usage
from tests.llm.talk import Talk, work
from tests.support.wires import Anthropic, Call, Chat, DeepSeek, Gemini, OpenRouter, Raw, Reply, Responses, in_order
from tests.support.wires.anthropic import stream, tool_use
from tests.support.wires.chat import completion, tool_call

FINISH = Call("finish", {}, "call_1")


def marked(value):
    """The text of each block that carries a cache marker."""
    if isinstance(value, dict) and "cache_control" in value:
        return [value.get("text") or value["content"]]
    children = value.values() if isinstance(value, dict) else value if isinstance(value, list) else []
    return [text for child in children for text in marked(child)]


@pytest.mark.parametrize("wire", [Anthropic, OpenRouter])
async def test_claude_gets_markers_on_what_agents_steps_and_turns_share(serve, wire):
    server = serve(wire, work(2))
    await Talk(server).finish()
    shared = {"You execute.", "The ticket.", "The summaries."}
    assert [set(marked(request.body)) - shared for request in server.requests] == [
        {"The step."},
        {"ran echo 0"},
        {"ran echo 1"},
    ]
    assert all(len(marked(request.body)) == 4 for request in server.requests)


@pytest.mark.parametrize("wire", [Chat, Gemini, DeepSeek, Responses])
async def test_no_other_model_gets_a_marker(serve, wire):
    server = serve(wire, work(1))
    await Talk(server).finish()
    assert "cache_control" not in json.dumps([request.body for request in server.requests])


async def test_a_program_that_embeds_us_still_gets_litellms_price_for_its_own_calls(serve):
    server = serve(Chat, work(0))
    await Talk(server).finish()
    reply = await litellm().acompletion("openai/gpt-4.1", [{"role": "user", "content": "Hi."}], mock_response="Hello.")
    assert reply._hidden_params["response_cost"] > 0


async def test_one_sibling_goes_ahead_to_write_the_cache(monkeypatch):
    monkeypatch.setattr(pacing, "LONGEST_HEAD_START", 300)
    order = []

    async def sibling(name):
        async with pacing.one_ahead("prefix") as started:
            order.append(f"{name} sent")
            await asyncio.sleep(0.01)
            order.append(f"{name} started")
            started()

    await asyncio.gather(*map(sibling, "abc"))
    assert order[:4] == ["a sent", "a started", "b sent", "c sent"]


async def test_openai_gets_one_cache_key_for_a_whole_run(serve, monkeypatch):
    server = serve(Responses, work(1))
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    for step, run in [("one", "run-a"), ("two", "run-a"), ("one", "run-b")]:
        await Talk(prompt=[step], model="gpt-6.2-sol").finish(options={"cache_key": run})
    keys = [request.body["prompt_cache_key"] for request in server.requests]
    assert len(set(keys[:4])) == 1 and keys[4] != keys[0]


async def billed(server, **settings):
    talk = Talk(server, **settings)
    conversation = await talk.open()
    await conversation.turn()
    return talk.of(Replied)[0].usage, conversation.model


@pytest.mark.parametrize("wire", [Anthropic, Responses, Gemini])
async def test_cached_tokens_are_counted_and_priced_as_such(serve, wire):
    usage, model = await billed(serve(wire, in_order(Reply(calls=[FINISH], usage=(10_000, 8000, 100)))))
    rates = model.route.facts
    cost = 2000 * rates["input_cost_per_token"] + 8000 * rates["cache_read_input_token_cost"]
    cost += 100 * rates["output_cost_per_token"]
    assert (usage.input_tokens, usage.cached_tokens, usage.output_tokens) == (10_000, 8000, 100)
    assert model.priced and usage.cost_usd == pytest.approx(cost)


@pytest.mark.parametrize(
    ("wire", "name"),
    [(Chat, "openai/my-model"), (Anthropic, "anthropic/claude-opus-9"), (Chat, "openrouter/anthropic/claude-opus-9")],
)
async def test_an_unknown_price_is_unknown(serve, wire, name):
    usage, model = await billed(serve(wire, work(0)), model=name)
    assert usage.input_tokens and usage.cost_usd is None and not model.priced


async def test_missing_usage_is_unknown(serve):
    usage, _ = await billed(serve(Chat, in_order(completion({"content": "Hi."}, usage=None))), model="openai/gpt-4o")
    assert usage == Usage(input_tokens=None, cached_tokens=None, output_tokens=None, cost_usd=None)


@pytest.mark.parametrize(
    ("price", "cost"), [(Price(input=2, output=10, cached=1), 0.014), (Price(input=0, output=0), 0)]
)
async def test_the_users_price_and_window_win(serve, price, cost):
    events = stream([tool_use(FINISH)], usage=(9000, 8000, 150))
    events[0]["message"]["usage"]["cache_creation_input_tokens"] = 1000
    server = serve(Anthropic, in_order(Raw(events)))
    usage, model = await billed(server, prices={server.model: price}, context_window=9000)
    assert usage.cost_usd == pytest.approx(cost) and model.window == 9000


async def test_openrouter_states_its_own_cost(serve):
    reply = completion({"tool_calls": [tool_call(FINISH)]})
    reply.body["usage"]["cost"] = 0.25
    usage, _ = await billed(serve(OpenRouter, in_order(reply)))
    assert usage.cost_usd == 0.25
