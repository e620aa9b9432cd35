"""A workflow on workers behaves as it does on one machine."""

import asyncio
import threading
from dataclasses import replace

import pytest
from temporalio.client import Client

from agent import api, events
from agent.workflow.temporal.remote import remove_refs
from tests.support.repos import git, write_files
from tests.support.runs import cli, conclude, only_run, recorded, shell, until
from tests.support.wires import Chat, call
from tests.support.workflows import obedient, rerun, ticket_of

pytestmark = pytest.mark.xdist_group("temporal")

MERGE = """
    a, b = await asyncio.gather(
        lite("part $ cat $SKILLS/tidy/data.txt > a.txt"),
        lite("part $ echo b > b.txt && git add . && git commit -qm b && git push -q origin HEAD:fix/b"),
    )
    merge = f"merge $ git fetch -q && git merge -q origin/{b['branch']}"
    merged = await agent(merge, base=a["branch"], checks=["cat a.txt b.txt"])
    await lite("at home $ echo s > s.txt", vm_mode="shared")
    log(merged["branch"])
"""


async def test_children_on_two_workers_build_on_each_other_and_temporal_sees_none_of_it(cluster, repo, address):
    write_files(
        repo,
        {
            "AGENTS.md": "Untracked instructions.",
            "knowledge/rule.yaml": "key: rule\nvalue: Untracked knowledge.\n",
            ".agents/skills/tidy/SKILL.md": "---\nname: tidy\ndescription: Tidies.\n---\n",
            ".agents/skills/tidy/data.txt": "from a skill\n",
        },
    )
    together = threading.Barrier(2, timeout=60)

    def policy(request):
        if ticket_of(request).startswith("part") and not request.results:
            together.wait()
        return obedient(request)

    workers = [cluster.worker(policy, slots=1, sandbox=sandbox) for sandbox in ("docker", "bubblewrap")]
    result = await cluster.run(MERGE)

    assert (result.status, result.children) == ("done", {"done": 4})
    assert [git(repo, "show", f"{result.log[0]}:{name}") for name in ("a.txt", "b.txt")] == ["from a skill", "b"]
    assert "fix/b" in result.branches
    assert {ticket_of(request) for request in cluster.coordinator.requests} == {"at home $ echo s > s.txt"}
    for first in (worker.model.requests[0] for worker in workers):
        assert "Untracked instructions." in first.prompt and "Untracked knowledge." in first.prompt
    assert result.turns == len(cluster.asked) + len(cluster.coordinator.requests)
    merge = f"{result.run_id}-3"
    assert api.status(merge).verified and b"+b" in await api.diff(merge)
    assert "git merge" in cli("log", merge).out

    client = await Client.connect(address)
    calls = [call for call in api.state_of(result.run_id).calls.values() if not call.made.shared]
    for each in calls:
        history = await client.get_workflow_handle(f"longleash-{each.id}-{each.made.key}").fetch_history()
        data = b"".join(event.SerializeToString() for event in history.events)
        assert each.id.encode() in data and b".txt" not in data and b"git merge" not in data

    before = cluster.asked
    again, _ = await rerun(cluster.coordinator, result)
    assert (again.replayed, again.log, cluster.asked) == (4, result.log, before)

    git(repo, "push", "--quiet", str(cluster.remote), "main")
    assert await remove_refs(api.state_of(result.run_id)) > 0
    assert cluster.refs == ["refs/heads/main"]


async def test_two_workers_that_push_one_branch_at_once_lose_no_work(cluster, repo):
    together = threading.Barrier(2, timeout=60)

    def policy(request):
        if not request.results:
            together.wait()
        return obedient(request)

    cluster.worker(policy, slots=1), cluster.worker(policy, slots=1)
    result = await cluster.run("""
        push = "$ echo {} > f && git add f && git commit -qm f && git push -qf origin HEAD:same"
        for each in await pipeline([push.format(name) for name in "ab"], lite):
            log(each["branch"])
    """)

    assert [git(repo, "show", f"{branch}:f") for branch in result.log] == ["a", "b"]
    assert "same" in result.log


async def test_a_question_takes_no_slot_and_is_answered_at_work_or_after_parking(cluster):
    release = threading.Event()

    def policy(request):
        if ticket_of(request) == "slow":
            release.wait(60)
            return obedient(request)
        return conclude(request.results[0]) if request.results else call("ask_user", question=f"{ticket_of(request)}?")

    cluster.worker(policy, slots=2)
    body = 'log([r["summary"] for r in await pipeline(["first", "second", "slow"], lite)])'
    running = asyncio.create_task(cluster.run(body))
    await until(lambda: len(cluster.asked) == 3 and len(api.status(only_run()).questions) == 2)
    first, second = api.status(only_run()).questions

    await api.resume(second.run_id, answer="Two.")
    await until(lambda: api.status(second.run_id).status == "done")
    release.set()
    parked = await running
    assert (parked.status, parked.question, parked.children) == ("waiting", "first?", {"waiting": 1, "done": 2})
    result = await api.resume(first.run_id, answer="One.")

    assert result.log == [str(["The user answers: One.", "The user answers: Two.", "slow"])]
    assert cluster.asked == ["first", "first", "second", "second", "slow"]
    assert len(recorded(first.run_id, events.Answered)) == 1


async def test_stop_parks_the_children_on_their_workers_and_a_message_reaches_them(cluster):
    def policy(request):
        if ticket_of(request) == "quick" or "Enough." in request.prompt:
            return conclude("Wrapped up.")
        return shell(f"sleep 0.2 # {len(request.replies)}")

    cluster.worker(policy, slots=1), cluster.worker(policy, slots=1)
    running = asyncio.create_task(cluster.run('await lite("quick"); await pipeline("ab", lite)'))
    await until(lambda: {"a", "b"} <= set(cluster.asked) and api.status(only_run()).turns > 3)
    assert api.status(only_run()).children == {"done": 1, "running": 2}

    stopped = await api.stop(only_run())
    assert (stopped, stopped.children) == (await running, {"done": 1, "stopped": 2})
    assert [recorded(f"{stopped.run_id}-{n}", events.Halted)[-1].status for n in (2, 3)] == ["stopped"] * 2
    await remove_refs(api.state_of(stopped.run_id))  # The coordinator's copies make up for that.
    await api.tell(stopped.run_id, "Enough.")
    result = await api.resume(stopped.run_id)

    assert (result.status, result.replayed, cluster.asked.count("quick")) == ("done", 1, 1)
    assert all(len(recorded(f"{result.run_id}-{n}", events.Halted)) == 2 for n in (2, 3)), "each went on"


async def test_one_budget_covers_all_workers(cluster):
    cluster.worker(), cluster.worker()

    spent = await cluster.run("await pipeline('abcdef', lite)", max_turns=4)
    assert (spent.status, spent.turns, len(cluster.asked)) == ("stopped", 4, 4)
    assert "--max-turns" in spent.summary
    result = await api.resume(spent.run_id, max_turns=99)

    assert (result.status, result.replayed, cluster.asked) == ("done", 4, list("abcdef"))


async def test_a_child_stops_at_the_cost_limit_and_goes_on_under_a_higher_one(cluster, tmp_path):
    def policy(request):
        reply = shell(f"true # {len(request.replies)}") if len(request.replies) < 3 else conclude()
        return replace(reply, usage=(1000, 0, 0))

    (home := tmp_path / "priced").mkdir()
    (home / "config.toml").write_text(f'[prices."{Chat.model}"]\ninput = 1000\noutput = 0\n')
    cluster.worker(policy, home=home)

    spent = await cluster.run('await lite("costly")', max_cost=2)
    assert (spent.status, spent.usage.cost_usd, len(cluster.asked)) == ("stopped", 2, 2)
    assert "--max-cost" in spent.summary
    result = await api.resume(spent.run_id, max_cost=1000)

    assert (result.status, result.usage.cost_usd, len(cluster.asked)) == ("done", 4, 4)
