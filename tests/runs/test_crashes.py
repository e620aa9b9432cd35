"""After SIGKILL at any moment, a run goes on, and nothing is paid for twice."""

import asyncio
import os
import random
import signal
import subprocess
import time

import pytest

from agent import api, events
from agent.store import open_store
from tests.support.repos import git
from tests.support.runs import (
    Command,
    cli,
    discard_leftovers,
    file_steps,
    finish,
    is_planner,
    only_run,
    plan,
    playing,
    recorded,
    shell,
    step,
    task_of,
    until,
)
from tests.support.wires import Call, Reply, call

KILLS = int(os.environ.get("LONGLEASH_TEST_KILLS", "12"))
NAMES = "abcd"


def repeatable_job():
    steps = [step(f"Build {name}.", f"grep -q two {name}/file", f"touch {name}/check-litter") for name in NAMES]
    tasks = {
        f"Build {name}.": [
            shell(f"mkdir -p {name} && echo one > {name}/file"),
            call("remember", name=name, text=f"About {name}."),
            shell(f"sleep 0.05; cat */file | sort | cksum > {name}.sum"),
            call("edit", path=f"{name}/file", new="two\n"),
            finish(),
        ]
        for name in NAMES
    }
    return playing(plan(*steps), tasks)


@pytest.mark.timeout(300 + 10 * KILLS)
async def test_runs_killed_at_random_points_end_in_the_tree_of_an_unbroken_run(serve):
    served, dice = serve(repeatable_job()), random.Random(7)
    began = time.monotonic()
    unbroken = await served.run(review_every=2)
    span, turns = time.monotonic() - began, len(served.requests)
    kills = 0
    while kills < KILLS:
        run_id = (await served.run(review_every=2, plan_only=True)).run_id
        disk_lost = False
        while True:
            finished, asked = [step.goal for step in api.state_of(run_id).plan.done], len(served.requests)
            process, deadline = Command("resume", run_id, "--json"), time.monotonic() + dice.uniform(0, span * 0.8)
            await until(lambda: not process.alive or time.monotonic() > deadline)  # noqa: B023
            code = process.signal().wait().code
            again = [task_of(request) for request in served.requests[asked:] if not is_planner(request)]
            assert not [goal for goal in finished for task in again if goal in task]
            if code != -signal.SIGKILL:
                break
            kills += 1
            if dice.random() < 0.2:
                disk_lost = True
                await discard_leftovers()
        assert code == 0, process.err
        assert process.json["verified"]
        assert process.json["branch"] == f"agent/{run_id}"
        assert git(served.repo, "diff", unbroken.branch, f"agent/{run_id}") == ""
        interrupted = sum("interrupted:" in event.text for event in recorded(run_id, events.ToolAnswered))
        assert disk_lost or api.state_of(run_id).turns == turns + interrupted


async def test_a_crash_after_passing_checks_commits_nothing_that_they_left(serve, monkeypatch):
    served = serve(playing(plan(step("Write", "touch litter")), {"Write": [shell("touch work"), finish()]}))

    def crash(*_):
        raise asyncio.CancelledError

    with monkeypatch.context() as patch, pytest.raises(asyncio.CancelledError):
        patch.setattr("agent.runner.step._close", crash)
        await served.run()

    assert served.files(await api.resume(only_run())) == ["README.md", "work"]


async def kill_during(served, marker):
    process = served.start("--yes")
    await until(lambda: any(marker in task_of(request) for request in served.requests))
    await until(lambda: in_sandbox(only_run(), "test -f /tmp/began"))
    assert process.signal().wait().code == -signal.SIGKILL
    assert api.status(only_run()).status == "stopped"


def container_of(run_id):
    listing = subprocess.run(["docker", "ps", "-aq", "--filter", f"name={run_id}"], capture_output=True, check=True)
    return listing.stdout.decode().strip()


def in_sandbox(run_id, command):
    argv = ["docker", "exec", container_of(run_id), "sh", "-c", command]
    return subprocess.run(argv, capture_output=True, check=False).returncode == 0


async def test_three_calls_in_a_turn_each_get_a_result_and_none_runs_twice(serve):
    commands = ["echo 1 >> log; touch /opt/installed", "echo 2 >> log; touch /tmp/began; sleep 600", "echo 3 >> log"]
    turn = Reply(calls=[Call("shell", {"command": command}) for command in commands])
    served = serve(
        playing(plan(step("Count", "test -f /opt/installed")), {"Count": lambda r: finish() if r.replies else turn})
    )
    await kill_during(served, "Count")

    result = await api.resume(only_run())

    assert result.verified
    assert served.read(result, "log") == "1\n2\n3"
    first, last = served.requests_for("Count")
    assert not first.results
    assert ["interrupted" in text for text in last.results] == [False, True, False]


def hanging_once():
    steps, tasks = file_steps("a", "b")
    hang = shell("touch half /tmp/began; sleep 600")
    second_try = tasks["Write b."]
    tasks["Write b."] = lambda r: (
        second_try[len(r.replies)] if "was lost" in r.prompt else [shell("ls"), hang][len(r.replies)]
    )
    return playing(plan(*steps), tasks)


async def test_with_the_disk_gone_only_the_step_in_flight_is_lost(serve):
    served = serve(hanging_once())
    await kill_during(served, "Write b.")
    await discard_leftovers()

    result = await api.resume(only_run())

    assert served.files(result) == ["README.md", "a", "b"]
    assert len(served.requests_for("Write a.")) == 2


async def test_a_container_removed_in_mid_step_is_replaced_and_the_model_is_told(serve):
    served = serve(hanging_once())
    process = served.start("--yes")
    await until(lambda: served.requests_for("Write b.") and in_sandbox(only_run(), "test -f /tmp/began"))

    subprocess.run(["docker", "rm", "-f", container_of(only_run())], capture_output=True, check=True)

    assert process.wait().code == 0, process.err
    assert served.files(api.status(only_run())) == ["README.md", "a", "b"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
async def test_ctrl_c_leaves_the_run_resumable_with_its_finished_steps_delivered(serve, number):
    served = serve(hanging_once())
    process = served.start("--yes")
    await until(lambda: len(served.requests_for("Write b.")) == 2)
    assert "another process" in cli("resume", only_run()).err

    process.signal(number).wait()

    assert (process.code, process.json["status"]) == (130, "stopped")
    assert served.files(api.status(only_run())) == ["README.md", "a"]


async def test_a_full_disk_gives_a_clear_error_and_a_store_that_opens(serve):
    steps, tasks = file_steps("a", "b")
    tasks["Write b."] = [shell(f"seq {start} 2000; touch b") for start in range(12)] + [finish()]
    served = serve(playing(plan(*steps), tasks))
    run_id = (await served.run(plan_only=True)).run_id
    connection = open_store()._db
    pages = connection.execute("PRAGMA page_count").fetchone()[0]
    # SQLite answers a store at this limit just as it answers a full disk.
    connection.execute(f"PRAGMA max_page_count = {pages + 12}")

    with pytest.raises(api.AgentError, match=r"disk is full.*has room"):
        await api.resume(run_id)

    assert cli("status", run_id, "--json").json["status"] == "stopped"
    assert cli("resume", run_id, "--json").json["verified"]
