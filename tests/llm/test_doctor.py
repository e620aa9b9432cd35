"""The doctor's findings, and its measure of reasoning. The models are played by policies."""

import json
import re

import pytest

from agent.config import Settings
from agent.llm import check_models, measure_recall
from tests.support.wires import Anthropic, Chat, DeepSeek, Gemini, Responses, call, in_order, refuse, say


def settings(server):
    return Settings(model=server.model, api_base=server.url, model_retries=0)


async def test_without_a_key_the_finding_says_which_to_set():
    [finding] = await check_models(Settings())
    assert not finding.ok and "Export ANTHROPIC_API_KEY" in finding.detail


@pytest.mark.parametrize(
    ("answers", "oks", "said"),
    [
        ([call("report", word="ready")], [True, True], "makes native tool calls"),
        ([call("report", word="ready")], [True, True], "price is unknown"),
        (
            [refuse(400, "does not support tools"), say('{"tool": "report", "arguments": {"word": "ready"}}')],
            [True, True],
            "schema-constrained JSON",
        ),
        ([say("Ready!")], [True, False], "Name a model with tool calls"),
        ([refuse(401, "Bad key")], [False], "Export a valid OPENAI_API_KEY"),
        ([refuse(404, "No such model")], [False], "Check --model"),
        ([refuse(503, "Loading")], [False], "Check that the server runs"),
    ],
)
async def test_each_fault_comes_with_its_fix(serve, answers, oks, said):
    findings = await check_models(settings(serve(Chat, in_order(*answers))))
    assert [finding.ok for finding in findings] == oks
    assert said in repr(findings)


async def test_a_model_that_is_also_the_fallback_is_named_with_all_its_roles(serve):
    server = serve(Chat, lambda request: call("report", word="ready"))
    shared = {"planner_model": "openai/other", "lite_model": "openai/other", "fallback_model": server.model}
    findings = await check_models(settings(server).overridden(shared))
    assert {finding.subject for finding in findings} == {
        "model (planner, lite)",
        "model (fallback, executor)",
        "tool calls",
    }


def player(last_turn):
    """Picks a number in its reasoning. In the last turn it has only what the request holds."""

    def policy(request):
        if not request.replies:
            reply = call("store", "I chose 482,913.", number="482913")
            reply.thought = "I pick 482913."
            return reply
        assert "482" not in json.dumps([(turn.text, [made.arguments for made in turn.calls]) for turn in request.turns])
        if len(request.replies) == 1:
            return call("wait")
        seen = re.search(r"pick (\d+)", repr(request.replies[0].thoughts))
        return last_turn(seen[1]) if seen else call("recall", number="unknown")

    return policy


@pytest.mark.parametrize("wire", [Anthropic, Responses, Gemini, DeepSeek])
async def test_the_number_is_recalled_with_reasoning_and_not_without(serve, wire):
    server = serve(wire, player(lambda number: call("recall", number=number)), strict=False)
    seen = []
    report = await measure_recall(settings(server), 2, seen.append)
    assert [(trial.control, trial.outcome) for trial in report.trials] == [(False, "match"), (True, "refused")] * 2
    assert report.measured and "2 of 2 trials with its reasoning, and in 0 of 2" in report.verdict
    assert seen == report.trials


@pytest.mark.parametrize(
    ("last", "outcome"),
    [
        (call("recall", number=111111), "mismatch"),
        (call("store", number="222222"), "stored another"),
        (say("I cannot see it."), "refused"),
        (refuse(500, "Oops"), "error"),
    ],
)
async def test_each_trial_is_classed(serve, last, outcome):
    report = await measure_recall(settings(serve(DeepSeek, player(lambda _: last), strict=False)), 1)
    assert report.trials[0].outcome == outcome
    assert report.measured == (outcome != "error")


@pytest.mark.parametrize("wire", [Anthropic, Responses])
async def test_a_provider_that_binds_signatures_gets_no_false_zero(serve, wire):
    server = serve(wire, in_order(call("store", number="482913"), refuse(400, wire.bad_signature)))
    report = await measure_recall(settings(server))
    assert not report.measured and "unedited history" in report.verdict
    assert len(server.requests) == 2
