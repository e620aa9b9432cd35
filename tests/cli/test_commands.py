"""The commands, as a script would use them."""

import json
import subprocess
import sys

from agent import api
from tests.support.repos import git, write_files
from tests.support.runs import cli, file_steps, finish, installed, plan, playing, shell, step, until
from tests.support.wires import call


def test_the_demo_runs_from_a_cold_start_and_says_that_its_model_is_scripted(tmp_path):
    done = installed("demo", cwd=tmp_path)

    assert done.returncode == 0, done.stderr
    assert "The model is scripted" in done.stderr
    assert "✗ python3 -m unittest test_compound" in done.stderr
    assert "Done and verified." in done.stdout
    assert "| `python3 -m unittest test_compound` | a step | fails: `" in done.stdout


async def test_a_run_from_plan_to_apply(serve, tmp_path):
    (a, b), tasks = file_steps("a", "b")
    served = serve(playing(plan(a), tasks))

    parked = served.start().wait()
    run = parked.json["run_id"]
    assert (parked.code, parked.json["status"]) == (3, "waiting")
    assert "Write a." in parked.err
    assert "Limits: $20, 2000 turns, 4h" in parked.err

    edited = cli("plan", "show", run, "--json").json
    edited["steps"].append(b)
    (tmp_path / "plan.json").write_bytes(json.dumps(edited, indent=2).replace("\n", "\r\n").encode("utf-8-sig"))
    assert cli("plan", "set", run, tmp_path / "plan.json").code == 0
    done = cli("resume", run[:5], "--yes", "--json")

    assert done.code == 0
    assert done.json.keys() >= {"run_id", "verified", "original_tests", "summary", "output", "question", "usage"}
    assert done.json["usage"].keys() == {"input_tokens", "cached_tokens", "output_tokens", "cost_usd"}
    assert all(words in done.err for words in ("Step 2 (2 of 2)", "$ echo x > b", "tokens in"))
    assert cli("list", "--json").json == [done.json]
    assert f"{run}  " in cli("list").out
    status = cli("status", run, "--json").json
    assert status.items() >= done.json.items()
    assert status["usage_by_step"].keys() == {"1", "2"}
    assert "Memory, in tokens: working" in cli("status", run).out
    assert "$ echo x > a\n    exit_code: 0" in cli("log", run).out
    assert "+++ b/b" in cli("diff", run).out
    assert "Done and verified." in cli("report", run).out
    assert cli("apply", run).out == "added a\nadded b\n"
    assert git(served.repo, "status", "--porcelain") == "?? a\n?? b"
    assert cli("resume", run, "--json").json == done.json


async def test_an_invalid_edit_is_refused_with_the_reason_and_the_text_is_kept(serve, agent_home):
    steps, tasks = file_steps("a")
    run = (await serve(playing(plan(*steps), tasks)).run(plan_only=True)).run_id

    refused = cli("plan", "edit", run, env={"VISUAL": "sed -i s/success/sucess/"})
    accepted = cli("plan", "edit", run, env={"VISUAL": "sed -i s/Write/Make/"})

    assert refused.code == 2
    assert "steps.0.success: Field required" in refused.err
    (draft,) = agent_home.glob("runs/*/plan-*.json")
    assert "sucess" in draft.read_text()
    assert str(draft) in refused.err
    assert accepted.code == 0
    assert api.state_of(run).plan.steps[0].goal == "Make a."


async def test_a_detached_run_outlives_its_command_and_ignores_a_package_named_agent_in_the_repo(serve):
    work = [call("ask_user", question="Go on?"), shell("touch a"), finish()]
    served = serve(playing(plan(step("Ask", "test -f a")), {"Ask": work}))
    write_files(served.repo, {"agent/__init__.py": "raise SystemExit(9)"})

    started = served.start("--yes", "--detach").wait()
    run = started.json["run_id"]
    assert (started.code, started.json["status"]) == (0, "running")
    assert "Question: Go on?" in cli("log", run, "--follow").out
    await until(lambda: api.status(run).status == "waiting")

    assert cli("resume", run, "--answer", "Yes.", "--json").json["verified"]


async def test_a_models_text_cannot_drive_the_terminal(serve):
    evil = "\x1b]0;title\x07\x1b[2J"
    served = serve(playing(plan(step(f"Go {evil}")), {"Go": [shell(f"true '{evil}'"), finish(f"Went {evil}")]}))

    done = served.start("--yes").wait()

    shown = [cli(*command, done.json["run_id"]).out for command in (["log"], ["report"], ["status"], ["plan", "show"])]
    assert "\x1b" not in "".join([done.err, *shown])


def test_knowledge_commands(repo):
    def knowledge(*args, **how):
        return cli("knowledge", *args, cwd=repo, **how)

    assert knowledge("add", "schema", "Run `make migrate`.", "--tag", "db").code == 0
    assert knowledge("add", "docs", "no", "--path", "*.md", "--user").code == 0
    assert knowledge("add", "schema", "Again.").code == 2

    assert {entry["key"]: entry["value"] for entry in knowledge("list", "--json").json} == {
        "schema": "Run `make migrate`.",
        "docs": "no",
    }
    assert "Run `make migrate`." in knowledge("show", "schema").out
    matched = knowledge("match", "-", stdin="Document the DB in README.md").out
    assert all(words in matched for words in ("schema: ", "db", "docs: ", "README.md"))
    assert knowledge("match", "-", stdin="Other work").out == "No entry applies.\n"
    assert knowledge("rm", "schema").code == 0
    assert knowledge("show", "schema").code == 2


def test_looking_at_runs_imports_nothing_heavy():
    program = "import sys, agent.api, agent.cli, agent.cli.status; print(*sys.modules)"

    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()

    assert not {"litellm", "docker", "playwright", "tiktoken", "jinja2", "rich", "jsonschema"} & set(loaded)
