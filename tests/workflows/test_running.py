"""What a script can do, and how its children's work reaches the user."""

import asyncio
import threading

import pytest

from agent import api, events
from agent.cli.outcome import brief_outcome
from agent.errors import InputError
from agent.sandbox import kept_sandboxes
from tests.support.repos import git, make_repo, write_files
from tests.support.runs import cli, conclude, only_run, recorded, shell, until
from tests.support.wires import call, refuse
from tests.support.workflows import obedient, rerun, run_script, script, ticket_of

MODULES = {f"{name}.py": "def value():\n    return 0\n" for name in "abc"}
TESTS = {f"test_{name}.py": f"import {name}\n\ndef test_it():\n    assert {name}.value() == 1\n" for name in "abc"}


async def test_three_children_fix_three_modules_and_a_fourth_merges_them(serve):
    served = serve(obedient, MODULES | TESTS | {"mypy.ini": "[mypy]"})
    body = """
        async def fix(name):
            return await agent(f"$ sed -i s/0/1/ {name}.py", checks=[f"python3 -m pytest -q test_{name}.py"])
        branches = [result["branch"] for result in await pipeline("abc", fix)]
        merges = " && ".join(f"git merge -q --no-edit origin/{branch}" for branch in branches)
        log((await agent(f"$ git fetch -q origin && {merges}", checks=["python3 -m pytest -q"]))["branch"])
    """

    result = await run_script(served, body)

    assert (result.status, result.verified, result.children) == ("done", True, {"done": 4})
    report = api.report(result.run_id)
    assert (
        "| `python3 -m pytest -q test_a.py` | fails: `FAILED test_a.py::test_it - assert 0 == 1` | passes |" in report
    )
    assert f"| {result.run_id}-4 | `python3 -m pytest -q` | fails" in report
    assert "Could not run in this sandbox: `mypy .`." in report
    assert result.log == [result.branch]
    assert len(result.branches) == 4
    assert not any("fatal" in text for request in served.requests for text in request.results)
    assert all("return 1" in served.read(result, name) for name in MODULES)
    assert len(git(served.repo, "branch", "--merged", result.branch, "--list", "agent/*").splitlines()) == 4
    assert [run.run_id for run in api.list_runs()] == [result.run_id]
    assert result.usage.input_tokens == sum(row.usage.input_tokens for row in api.calls_of(result.run_id))
    assert [change.path for change in await api.apply(result.run_id)] == list(MODULES)
    assert await kept_sandboxes() == []


async def test_the_script_runs_in_the_sandbox_on_the_users_work_and_lite_children_start_none(serve, tmp_path):
    def policy(request):
        if "count" in ticket_of(request):
            return conclude(output={"n": 2 if request.results else "two"})
        return obedient(request)

    served = serve(policy)
    write_files(served.repo, {"README.md": "uncommitted"})
    body = f"""
        import os
        from agent.workflow import log as imported
        print(open("README.md").read(), os.path.exists({str(tmp_path)!r}), imported is log)
        limit = asyncio.Semaphore(2)
        async def one(word):
            async with limit:
                return await lite(word)
        log(await asyncio.gather(*map(one, ["x", "y", "z"])))
        log(await lite("count", schema={{"type": "object", "properties": {{"n": {{"type": "integer"}}}}}}))
        return {{"answer": 42}}
    """

    result = await run_script(served, body, lite_model="openai/cheap")

    assert result.log == [
        "uncommitted False True",
        str([{"summary": word, "branch": None} for word in "xyz"]),
        "{'n': 2}",
    ]
    assert (result.output, result.branch, result.verified) == ({"answer": 42}, None, False)
    assert {request.model for request in served.requests} == {"cheap"}
    assert not any(recorded(row.id, events.SandboxOpening) for row in api.calls_of(result.run_id))


async def test_bad_calls_fail_at_the_call_and_a_traceback_points_at_the_script(serve):
    served = serve(obedient)
    body = """
        for bad in ({"schema": {"type": "thing"}}, {"vm_mode": "own"}, {"base": "nowhere"}, {"repos": ["a/other"]}):
            try:
                await agent("Go", **bad)
            except ValueError as error:
                log(error)
        await lite("kept", repos=["someone/repo"])
        {}["missing"]
    """

    result = await run_script(served, body)

    assert all(word in line for word, line in zip(["schema", "vm_mode", "nowhere", "a/other"], result.log, strict=True))
    assert (result.status, result.children, len(served.requests)) == ("failed", {"done": 1}, 1)
    assert 'File "flow.py", line 14, in main\n    {}["missing"]' in result.summary
    assert "asyncio/" not in result.summary
    assert "primitives" not in result.summary


async def test_an_agent_before_the_registration_and_a_script_that_is_no_python_are_refused(serve, tmp_path):
    served, path = serve(obedient), tmp_path / "early.py"
    path.write_text("import asyncio\nasyncio.run(agent('Go'))")
    assert "register_workflow" in (await api.run_workflow(path, repo=served.repo, yes=True, **served.options)).summary

    path.write_text("import asyncio\ndef main(:\n")
    with pytest.raises(InputError, match="line 2"):
        await api.run_workflow(path, repo=served.repo, **served.options)
    assert served.requests == []


async def test_a_pipeline_has_no_barrier_and_one_limit_covers_all_children(serve):
    finished, at_once, lock = threading.Event(), [0], threading.Lock()

    def policy(request):
        with lock:
            at_once.append(at_once[-1] + 1)
        if ticket_of(request) == "slow":
            assert finished.wait(60)
        elif ticket_of(request) == "c again":
            finished.set()
        with lock:
            at_once.append(at_once[-1] - 1)
        return obedient(request)

    body = """
        async def again(result):
            return None if result["summary"] == "b" else await lite(result["summary"] + " again")
        log(await pipeline(["slow", "b", "c"], lite, again, lambda result: result["summary"]))
    """
    result = await run_script(serve(policy), body, concurrency=2)

    assert result.log == ["['slow again', None, 'c again']"]
    assert max(at_once) == 2


async def test_branches_keep_their_names_unless_taken_and_unpushed_work_is_not_lost(serve):
    served = serve(obedient)
    git(served.repo, "branch", "taken")
    push = "touch {0} && git add -A && git commit -qm {0} && git push -q origin HEAD:refs/heads/{0}"
    body = f"""
        first, _, forgot = await parallel([
            lambda: lite("$ {push.format("free")}"), lambda: lite("$ {push.format("taken")}"), lambda: lite("$ touch u")
        ])
        log(first["branch"])
        log((await lite("$ ls", base=forgot["branch"]))["summary"])
        await lite("$ touch shared", vm_mode="shared")
    """

    result = await run_script(served, body)

    run = result.run_id
    assert result.log == ["free", "README.md\nu"]
    assert sorted(result.branches) == [f"agent/{run}-3", f"agent/{run}/taken", "free"]
    assert git(served.repo, "rev-parse", "taken") == git(served.repo, "rev-parse", "main")
    assert (result.branch, served.files(result)) == (f"agent/{run}/workflow", ["README.md", "shared"])


async def test_a_child_cannot_drop_its_checks_and_the_users_checks_judge_the_result(serve):
    body = """
        try:
            await agent("$ touch a", checks=["test -f never"])
        except WorkflowAgentError as error:
            log(error)
    """
    result = await run_script(serve(obedient), body, checks=["test -f a"])

    assert "test -f never" in result.log[0]
    assert (result.status, result.verified, result.children) == ("done", True, {"failed": 1})


async def test_another_repo_by_a_name_that_the_user_has_mapped_and_ultra(serve, tmp_path):
    served, other = serve(obedient), make_repo(tmp_path / "other", {"theirs": ""})
    body = 'log((await agent("$ cp theirs copy", repos=["org/other"], mode="ultra"))["branch"])'

    result = await run_script(served, body, repos={"org/other": str(other)}, planner_model="openai/strong")

    assert git(other, "ls-tree", "--name-only", result.log[0]) == "copy\ntheirs"
    assert git(served.repo, "branch") == "* main"
    assert {request.model for request in served.requests} == {"strong"}


async def test_two_questions_answered_in_reverse_order_each_reach_their_own_child(serve):
    def policy(request):
        if ticket_of(request) == "quiet":
            return obedient(request)
        return conclude(request.results[0]) if request.results else call("ask_user", question=f"{ticket_of(request)}?")

    body = 'log([r["summary"] for r in await pipeline(["first", "second", "quiet"], lite)])'
    parked = await run_script(serve(policy), body, concurrency=1)
    assert (parked.status, parked.exit_code, parked.children) == ("waiting", 3, {"waiting": 2, "done": 1})
    first, second = parked.questions

    still = await api.resume(second.run_id, answer="Two.")
    assert (still.run_id, still.question) == (parked.run_id, first.question)
    result = await api.resume(parked.run_id, answer="One.")

    assert result.log == [str(["The user answers: One.", "The user answers: Two.", "quiet"])]


async def test_one_budget_and_a_slice_park_the_workflow_and_an_outage_does_too(serve):
    down = set()
    served = serve(lambda r: refuse(503, "Overloaded") if ticket_of(r) in down else obedient(r))

    sliced = await run_script(served, "await pipeline('abcdef', lite)", max_agents=2, model_retries=0)
    assert (sliced.status, sliced.children, "--max-agents" in sliced.summary) == ("stopped", {"done": 2}, True)
    assert f"edit {served.repo.parent / 'flow.py'}" in brief_outcome(sliced)
    spent, asked = await rerun(served, sliced, max_agents=9, max_turns=4)
    assert (spent.status, asked, "--max-turns" in spent.summary) == ("stopped", ["c", "d"], True)
    down.add("f")
    outage, _ = await rerun(served, spent, max_turns=99)
    assert (outage.status, "Overloaded" in outage.summary) == ("stopped", True)
    down.clear()
    result, _ = await rerun(served, outage)

    assert (result.status, result.children, result.turns) == ("done", {"done": 6}, 6)


async def test_a_message_and_a_soft_time_limit_reach_a_child_and_stop_parks_it(serve):
    def policy(request):
        if "Your time is up" in request.prompt or "Enough." in request.prompt:
            return conclude("Wrapped up.")
        return shell(f"sleep 0.1 # {len(request.replies)}")

    served = serve(policy)
    body = 'await lite("timed", soft_time_limit_minutes=0.01); log((await lite("endless"))["summary"])'
    running = asyncio.create_task(run_script(served, body))
    await until(lambda: any(ticket_of(request) == "endless" and request.results for request in served.requests))
    assert api.status(only_run()).children == {"done": 1, "running": 1}

    stopped = await api.stop(only_run())
    assert (stopped, stopped.children) == (await running, {"done": 1, "stopped": 1})
    await api.tell(stopped.run_id, "Enough.")
    result, asked = await rerun(served, stopped)

    assert (result.log, asked) == (["Wrapped up."], ["endless"])
    assert served.requests[-1].results, "it went on in its own conversation"


async def test_the_command_asks_for_approval_warns_and_asks_again_only_for_a_changed_script(
    serve, tmp_path, agent_home
):
    served = serve(obedient)
    path = script(tmp_path, "import time; time.time(); log((await lite('hello', phase='one'))['summary'])")

    waiting = cli("workflow", "run", path, "--json", *served.flags, cwd=served.repo)
    run = waiting.json["run_id"]
    assert (waiting.code, served.requests) == (3, [])
    assert all(words in waiting.err for words in ("await lite(", "line 8, reads the clock", "children at once", "7d"))

    await api.approve(run)
    done = cli("resume", run, "--json")
    assert (done.code, done.json["log"], done.json["children"]) == (0, ["hello"], {"done": 1})
    assert f"After an edit of {path}, " in done.err
    assert "1 replayed, 0 new" in cli("resume", run, "--json").json["summary"]
    assert f"{run}-1  [done, replayed] one: hello" in cli("status", run).out
    assert "conclude done" in cli("log", f"{run}-1").out
    assert "| `one` | `hello` | done, replayed |" in cli("report", run).out

    script(tmp_path, "log('changed')")
    edited = cli("resume", run, "--json")
    assert edited.json["status"] == "waiting"
    assert "\n+    log('changed')" in edited.err.partition("Changed since it last ran:")[2]
    assert "Changed since" not in waiting.err
    (agent_home / "config.toml").write_text("trust_workflows = true")
    assert cli("workflow", "run", path, "--json", *served.flags, cwd=served.repo).json["log"] == ["changed"]
