"""`agent doctor`, against a real engine and a stand-in model."""

import sqlite3
from contextlib import closing

from agent.sandbox import kept_sandboxes
from tests.support.repos import write_files
from tests.support.runs import cli
from tests.support.wires import DeepSeek, call, refuse


def ready(request):
    if "report" in request.tools:
        return call("report", word="ready")
    return [call("store", number="482913"), call("wait"), call("recall", number="unknown")][len(request.replies)]


def details(done):
    return {found["subject"]: f"{found['detail']} {found['fix']}" for found in done.json["findings"] if not found["ok"]}


async def test_a_sound_machine_passes_and_each_reasoning_trial_is_recorded(serve, agent_home):
    served = serve(ready, {"knowledge/a.yaml": "key: a\nvalue: b\n"}, wire=lambda p: DeepSeek(p, strict=False))
    done = cli("doctor", "--reasoning", "--json", *served.flags, cwd=served.repo)

    assert (done.code, done.json["ok"]) == (0, True), done.err
    subjects = [finding["subject"].partition(" (")[0] for finding in done.json["findings"]]
    assert ",".join(subjects) == "git,repo,config,knowledge,engine,image,browser,model,tool calls,reasoning"
    assert "1 entry" in done.err and "Chromium" in done.err and "0 of 5 trials" in done.json["reasoning"]["verdict"]
    with closing(sqlite3.connect(agent_home / "store.db")) as database:
        trials = database.execute("SELECT model, control, outcome FROM reasoning_trials").fetchall()
    assert trials == [(served.server.model, control, "refused") for control in (0, 1)] * 5
    assert await kept_sandboxes() == []


async def test_every_fault_is_named_at_once_with_its_fix(serve, tmp_path):
    served = serve(lambda _: refuse(401, "Bad key"))
    write_files(served.repo, {"agent.toml": 'api_base = "x"', "knowledge/a.yaml": "key: [\n"})
    no_engine = {"DOCKER_HOST": f"unix://{tmp_path}/absent.sock"}
    done = cli("doctor", "--json", "--reasoning", *served.flags, cwd=served.repo, env=no_engine)

    assert (done.code, done.json["ok"], done.json["reasoning"]) == (2, False, None)
    found = details(done)
    assert list(found) == ["config", "knowledge", "engine", "model (planner, executor, lite)"]
    assert "may not set api_base" in found["config"] and "a.yaml" in found["knowledge"]
    assert "absent.sock" in found["engine"] and "Export a valid" in found["model (planner, executor, lite)"]


async def test_missing_programs_and_a_missing_key_are_named_and_leave_no_sandbox(repo, tmp_path):
    done = cli("doctor", "--sandbox", "none", cwd=repo, env={"PATH": str(tmp_path)})
    assert done.code == 2
    assert "✗ git: git is not installed" in done.out and "✗ model: No model key" in done.out
    assert done.out.endswith("To mend: git; sandbox; model.\n")
    assert await kept_sandboxes() == []
