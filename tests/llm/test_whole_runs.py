"""A run of several steps against each strict stand-in, killed in mid-step and resumed."""

import itertools
import threading

import pytest

from agent import events
from agent.llm import history
from tests.support.repos import git, make_repo
from tests.support.runs import (
    Command,
    discard_leftovers,
    finish,
    only_run,
    plan,
    playing,
    recorded,
    serving,
    shell,
    step,
    until,
)
from tests.support.wires import Anthropic, Gemini, OpenRouter, Responses

every_wire = pytest.mark.parametrize("wire", [Anthropic, Responses, Gemini, OpenRouter])
PLAN = plan(step("Write one.", "test -f one"), step("Write two.", "grep -q b two"), checks=["test -f one"])
FIRST_STEP = [shell("echo a > one"), finish()]


@pytest.fixture
async def repo(tmp_path):
    yield make_repo(tmp_path / "repo", {"README.md": "A repo.\n"})
    await discard_leftovers()


@every_wire
async def test_a_run_keeps_its_reasoning_through_a_kill(repo, wire):
    asked, killed = threading.Event(), threading.Event()

    def wait_for_the_kill(request):
        asked.set()
        killed.wait(120)
        return shell("echo c >> two")

    second_step = [shell("echo a >> two"), shell("echo b >> two"), wait_for_the_kill, finish()]
    with serving(repo, playing(PLAN, {"Write one.": FIRST_STEP, "Write two.": second_step}), wire) as served:
        running = served.start("--yes")
        await until(lambda: asked.is_set() or not running.alive)
        running.signal().wait()
        killed.set()
        result = Command("resume", only_run(), "--json", cwd=repo).wait().json

    assert (result["status"], result["verified"]) == ("done", True)
    assert git(repo, "show", f"{result['branch']}:two").split() == ["a", "b", "c"]
    requests = served.requests_for("Write two.")
    assert [len(turn.thoughts) for turn in requests[-1].replies] == [1, 1, 1]
    for earlier, later in itertools.pairwise(requests):
        assert later.turns[: len(earlier.turns)] == earlier.turns
    assert not recorded(result["run_id"], events.SignaturesRefused)


@every_wire
async def test_the_same_run_is_refused_without_the_replay(repo, wire, monkeypatch):
    replay = history.assistant_message

    def rebuilt(reply, *rest):
        return replay(reply.model_copy(update={"model": "another"}), *rest)

    monkeypatch.setattr(history, "assistant_message", rebuilt)
    with serving(repo, playing(PLAN, {"Write one.": FIRST_STEP}), wire) as served:
        result = await served.run()
        assert "is missing" in served.server.refusals.pop()
    assert result.status == "stopped"
