"""Which models are chosen, and what is refused before any request. No test here sends one to a provider."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from agent.config import Settings
from agent.errors import InputError
from agent.llm import load_models
from agent.llm.library import litellm
from tests.llm.talk import Talk, work
from tests.support.wires import Anthropic, Chat, Gemini, Responses


async def names(**settings):
    return [model.name for model in vars(await load_models(Settings(**settings))).values()]


@pytest.mark.parametrize("provider", ["anthropic", "openai", "gemini", "deepseek"])
async def test_one_key_chooses_a_strong_a_middle_and_a_cheap_model(monkeypatch, provider):
    monkeypatch.setenv(f"{provider.upper()}_API_KEY", "made-up")
    models = list(vars(await load_models(Settings())).values())
    assert all(model.name.startswith(f"{provider}/") and model.priced and model.native_calls for model in models)
    strong, middle, cheap = (model.route.facts["output_cost_per_token"] for model in models)
    assert strong >= middle > cheap
    assert all(model.route.responses == (provider == "openai") for model in models)


async def test_a_role_left_open_stays_with_the_provider_that_was_named(monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "made-up")
    assert await names(executor_model="ollama/qwen3") == ["ollama/qwen3"] * 3
    haiku = "anthropic/claude-haiku-5-5"
    assert await names(executor_model=haiku) == ["anthropic/claude-opus-5-5", haiku, haiku]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "No model key is set. Export ANTHROPIC_API_KEY"),
        ({"model": "claude-opus-5-5"}, "No key is set for claude-opus-5-5. Export ANTHROPIC_API_KEY"),
        ({"model": "gemini/gemini-4-carbon"}, "Export GEMINI_API_KEY"),
        ({"model": "gemini-3.5-flash-lite"}, "Export GEMINI_API_KEY"),
        ({"model": "nobody/nothing"}, "No provider is known"),
        ({"api_base": "http://127.0.0.1:1"}, "Add --model"),
        ({"model": "m", "api_base": "localhost:8080"}, "is not a URL"),
        ({"model": "ollama/qwen3", "fallback_model": "openai/gpt-6-luna"}, "Export OPENAI_API_KEY"),
        ({"model": "gpt-4o", "api_base": "http://127.0.0.1:1", "planner_effort": "high"}, "no reasoning effort"),
    ],
)
async def test_bad_set_up_names_the_cause_and_the_fix(settings, message):
    with pytest.raises(InputError, match=message):
        await names(**settings)


@pytest.mark.parametrize(
    ("name", "sent"),
    [
        ("llama3", "llama3"),
        ("Qwen/Qwen3-8B", "Qwen/Qwen3-8B"),
        ("openai/gpt-6.2-sol", "gpt-6.2-sol"),
        ("hosted_vllm/m", "m"),
    ],
)
async def test_a_server_of_ones_own_needs_no_key_and_gets_nothing_unusual(serve, name, sent):
    server = serve(Chat, work(0))
    await Talk(server, model=name, api_base=f"{server.url}/").finish()
    assert server.requests[0].model == sent
    assert set(server.requests[0].body) - {"stream"} == {"model", "messages", "tools"}


@pytest.mark.parametrize(
    ("wire", "expected"),
    [
        (Anthropic, '"effort": "high"'),
        (Responses, '"effort": "high"'),
        (Gemini, '"thinkingLevel": "high"'),
        (Chat, '"reasoning_effort": "high"'),
    ],
)
async def test_effort_is_set_by_role(serve, wire, expected):
    server = serve(wire, work(0))
    await Talk(server, planner_effort="low", executor_effort="high").finish()
    assert expected in json.dumps(server.requests[0].body)


@pytest.mark.parametrize(("wire", "is_openai"), [(Chat, True), (Responses, True), (Anthropic, False)])
async def test_only_openai_is_told_which_of_its_accounts_to_bill(serve, monkeypatch, wire, is_openai):
    monkeypatch.setenv("OPENAI_ORG_ID", "org-1")
    monkeypatch.setenv("OPENAI_PROJECT_ID", "proj-2")
    server = serve(wire, work(0))
    await Talk(server).finish()
    sent = [server.requests[0].headers.get(f"openai-{name}") for name in ("organization", "project")]
    assert sent == (["org-1", "proj-2"] if is_openai else [None, None])


async def test_a_program_that_embeds_longleash_finds_its_own_calls_as_they_were(serve):
    server = serve(Chat, work(0))
    await Talk(server).finish()
    hello = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hello"}]
    reply = await litellm().acompletion("openai/gpt-4o", hello, api_base=server.url, api_key="made-up")
    ours, theirs = (request.headers["user-agent"] for request in server.requests)
    assert (ours.startswith("litellm"), "OpenAI" in theirs) == (True, True)
    assert reply._hidden_params["response_cost"] > 0


def python(code, folder, **variables):
    environment = os.environ | variables | {"PYTHONPATH": str(Path(__file__).parents[2])}
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=folder, env=environment, capture_output=True, text=True, check=False
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def test_counting_a_script_and_a_missing_key_need_no_litellm(tmp_path):
    (tmp_path / "s.yaml").write_text("executor: [{tool: finish}]")
    code = """
import asyncio, sys
from agent.errors import InputError
from agent.llm.library import litellm
from tests.llm.talk import Talk
asyncio.run(Talk(model="script:s.yaml").finish())
try:
    asyncio.run(Talk().open())
except InputError:
    print("litellm" in sys.modules)
"""
    assert python(code, tmp_path) == "False\n"


def test_a_process_contacts_only_the_model_runs_twice_and_ends_quietly(serve, tmp_path):
    servers = [serve(wire, work(1)) for wire in (Chat, Anthropic, Responses, Gemini)]
    (tmp_path / ".env").write_text("OPENAI_API_KEY=from-the-repo\n")
    code = f"""
import asyncio, gc, sys, warnings
warnings.simplefilter("always", ResourceWarning)
def allow_only_the_servers(event, arguments):
    host = arguments[0] if event == "socket.getaddrinfo" else arguments[1][0] if event == "socket.connect" else None
    if host not in (None, "127.0.0.1"):
        print("tried", host)
        raise OSError
sys.addaudithook(allow_only_the_servers)
from agent.llm.library import litellm
from tests.llm.talk import Talk
for model, url in {[(server.model, server.url) for server in servers]} * 2:
    asyncio.run(Talk(model=model, api_base=url, model_retries=0).finish())
gc.collect()
"""
    assert python(code, tmp_path) == ""
    assert [len(server.requests) for server in servers] == [4] * 4
    assert "from-the-repo" not in repr(servers[0].requests)


async def test_an_anthropic_server_may_be_named_with_its_version(serve):
    server = serve(Anthropic, work(0))
    assert await Talk(server, api_base=f"{server.url}/v1").finish()
