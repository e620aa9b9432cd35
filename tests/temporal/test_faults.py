"""Workers and coordinators die, stall and leave, and no finished work is done twice."""

import asyncio
import signal
import threading

import pytest
from temporalio.client import Client, WorkflowFailureError
from temporalio.exceptions import CancelledError

from agent import api, events
from agent.workflow.temporal import dispatch
from tests.support.repos import git
from tests.support.runs import conclude, finish, only_run, plan, playing, recorded, shell, step, task_of, until
from tests.support.workflows import obedient, ticket_of

pytestmark = pytest.mark.xdist_group("temporal")


@pytest.fixture
def quick_to_give_up(monkeypatch):
    monkeypatch.setattr(dispatch, "HEARTBEAT_TIMEOUT", 4.0)


def two_steps(name, second=None):
    tasks = {
        "One.": [shell(f"echo {name} > one"), finish()],
        "Two.": second or [shell(f"echo {name} > two"), finish()],
    }
    return playing(plan(step("One."), step("Two.")), tasks)


def held(reached, release, reply):
    def part(_request):
        reached.set()
        release.wait(60)
        return reply

    return part


async def test_a_killed_workers_child_goes_on_elsewhere_from_its_last_step(cluster, repo, quick_to_give_up):
    reached, never = threading.Event(), threading.Event()
    first = cluster.worker(two_steps("first", [shell("echo first > stray"), held(reached, never, finish())]))
    running = asyncio.create_task(cluster.run('log((await agent("Two steps."))["branch"])'))
    await until(reached.is_set)

    first.process.signal()
    second = cluster.worker(two_steps("second"))
    result = await running

    assert git(repo, "ls-tree", "--name-only", result.log[0]).split() == ["README.md", "one", "two"]
    assert [git(repo, "show", f"{result.log[0]}:{name}") for name in ("one", "two")] == ["first", "second"]
    assert not any("One." in task_of(request) for request in second.model.requests if "finish_step" in request.tools)
    assert len(recorded(f"{result.run_id}-1", events.PlanRevised)) == 1


async def test_a_stalled_worker_cannot_overwrite_the_attempt_that_took_over(cluster, repo, quick_to_give_up):
    stalled, woken, taken_over, release = (threading.Event() for _ in range(4))
    first = cluster.worker(two_steps("first", [shell("echo first > two"), held(stalled, woken, finish())]), slots=1)
    running = asyncio.create_task(cluster.run('log((await agent("Two steps."))["branch"])'))
    await until(stalled.is_set)
    first.process.signal(signal.SIGSTOP)
    cluster.worker(two_steps("second", [shell("echo second > two"), held(taken_over, release, finish())]))
    await until(taken_over.is_set)

    woken.set()
    first.process.signal(signal.SIGCONT)
    log = first.process.signal(signal.SIGTERM).wait().err
    release.set()
    result = await running

    assert "Another attempt has taken over" in log
    assert git(repo, "show", f"{result.log[0]}:two") == "second"
    assert [event.status for event in recorded(f"{result.run_id}-1", events.Halted)] == ["done"]


async def test_a_killed_coordinator_attaches_again_and_finds_what_finished_meanwhile(cluster):
    release = {"meanwhile": threading.Event(), "still going": threading.Event()}

    def policy(request):
        if gate := release.get(ticket_of(request)):
            gate.wait(60)
        return obedient(request)

    workers = [cluster.worker(policy, slots=1) for _ in range(2)]
    body = 'await lite("before"); log([r["summary"] for r in await pipeline(["meanwhile", "still going"], lite)])'
    coordinator = cluster.start(body)
    await until(lambda: len(cluster.asked) == 3)
    coordinator.signal().wait()

    release["meanwhile"].set()
    (leaving,) = [worker for worker in workers if "meanwhile" in worker.asked]
    assert leaving.process.signal(signal.SIGTERM).wait().code == 0
    resumed = asyncio.create_task(api.resume(only_run()))
    await until(lambda: api.status(only_run()).children == {"done": 2, "running": 1})
    release["still going"].set()
    result = await resumed

    assert (result.log, result.turns) == (["['meanwhile', 'still going']"], 3)
    assert cluster.asked == ["before", "meanwhile", "still going"]


async def test_the_children_of_a_killed_coordinator_keep_to_the_budget_and_can_be_stopped(cluster):
    dead = threading.Event()

    def policy(request):
        dead.wait(60)
        return shell(f"true # {len(request.replies)}")

    cluster.worker(policy)
    coordinator = cluster.start('await pipeline("ab", lite)', "--max-turns", 4, "--concurrency", 2)
    await until(lambda: len(cluster.asked) == 2)
    coordinator.signal().wait()
    dead.set()
    await until(lambda: len(cluster.asked) == 3)

    state = api.state_of((await api.stop(only_run())).run_id)
    client = await Client.connect(cluster.address)
    for call in state.calls.values():
        with pytest.raises(WorkflowFailureError) as ended:
            await client.get_workflow_handle(dispatch.temporal_id(call)).result()
        assert isinstance(ended.value.cause, CancelledError)
    assert len(cluster.asked) <= 4


async def test_a_child_outlasts_an_outage_of_the_remote(cluster):
    asked, release = threading.Event(), threading.Event()
    cluster.worker(held(asked, release, conclude("Through.")))
    running = asyncio.create_task(cluster.run('log((await lite("a"))["summary"])'))
    await until(asked.is_set)

    away = cluster.remote.rename(cluster.remote.with_name("away"))
    release.set()
    await until(lambda: any(str(cluster.remote) in notice for notice in api.state_of(only_run()).notices))
    away.rename(cluster.remote)

    assert ((await running).log, cluster.asked) == (["Through."], ["a"])


async def test_sigterm_drains_a_worker_and_a_second_hands_its_child_back(cluster):
    release = threading.Event()

    def policy(request):
        release.wait(60)
        return obedient(request)

    draining = cluster.worker(policy, slots=1)
    running = asyncio.create_task(cluster.run('await pipeline("ab", lite)'))
    await until(lambda: draining.asked)
    draining.process.signal(signal.SIGTERM)
    hurried = cluster.worker(policy, slots=1)
    await until(lambda: hurried.asked)

    hurried.process.signal(signal.SIGTERM).signal(signal.SIGINT)
    await until(lambda: not hurried.process.alive)
    release.set()
    await until(lambda: not draining.process.alive)
    last = cluster.worker()
    result = await running

    assert (result.children, draining.process.wait().code, hurried.process.wait().code) == ({"done": 2}, 0, 0)
    assert (len(draining.asked), last.asked) == (1, hurried.asked)
