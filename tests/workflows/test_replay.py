"""A resumed workflow runs what changed and what depends on that, and nothing else."""

import random
import signal
import threading
import time

from agent import api
from agent.workflow.events import CallEnded
from tests.support.repos import git
from tests.support.runs import Command, cli, conclude, only_run, recorded, until
from tests.support.workflows import obedient, rerun, run_script, script, ticket_of

TWO_STAGES = """
    async def second(result):
        return await lite("after " + result["summary"])
    log([r and r["summary"] for r in await pipeline([f"item {n}" for n in range(10)], lite, second)])
"""


def delayed(delays, failing=()):
    def policy(request):
        time.sleep(delays.get(ticket_of(request), 0))
        return conclude("No.", "failed") if ticket_of(request) in failing else obedient(request)

    return policy


async def test_only_the_failed_items_calls_run_again_whatever_the_timing(serve):
    delays, failing = {f"item {n}": n / 50 for n in range(10)}, {"item 2"}
    served = serve(delayed(delays, failing))

    failed = await run_script(served, TWO_STAGES, concurrency=10)
    assert (failed.status, failed.children) == ("failed", {"done": 18, "failed": 1})
    assert "18 of 19 calls done, 1 failed" in failed.summary
    assert "'after item 1', None, 'after item 3'" in failed.log[-1]
    failing.clear()
    delays.update({f"item {n}": (10 - n) / 50 for n in range(10)})
    result, asked = await rerun(served, failed)

    assert asked == ["after item 2", "item 2"]
    assert (result.status, result.replayed) == ("done", 18)


async def test_identical_calls_keep_their_own_results_and_a_retry_is_not_paid_again(serve):
    numbers, lock = iter(range(99)), threading.Lock()

    def policy(request):
        with lock:
            number = next(numbers)
        return conclude(f"r{number}", "failed" if number == 0 else "done")

    served = serve(policy)
    body = """
        for attempt in (1, 2):
            try:
                await lite("flaky", label=f"try {attempt}")
                break
            except WorkflowAgentError:
                pass
        log([r["summary"] for r in await asyncio.gather(lite("same"), lite("same"))])
        labels = LABELS
        results = await asyncio.gather(*(lite("labelled", label=label, phase=PHASE) for label in labels))
        log(sorted(zip(labels, [r["summary"] for r in results])))
    """

    first = await run_script(served, body.replace("LABELS", "'abc'").replace("PHASE", "'one'"))
    second, asked = await rerun(served, first, body.replace("LABELS", "'cba'").replace("PHASE", "'other'"))

    assert len(set(eval(first.log[0]))) == 2
    assert (second.log, asked) == (first.log, [])


async def test_a_failed_call_does_not_take_the_record_of_its_twin_behind_a_semaphore(serve):
    numbers, third_asked = iter(range(99)), threading.Event()

    def policy(request):
        if ticket_of(request) == "slow":
            third_asked.wait(60)
            return obedient(request)
        if number := next(numbers):
            third_asked.set()
        return conclude(f"r{number}", "done" if number else "failed")

    served = serve(policy)
    body = """
        slots = asyncio.Semaphore(2)
        async def one(prompt, label):
            async with slots:
                return (await lite(prompt, label=label))["summary"]
        log(await parallel([one("twin", "a"), one("slow", "b"), one("twin", "c")]))
    """

    first = await run_script(served, body, concurrency=3)
    second, _ = await rerun(served, first)

    assert (first.log[-1], second.log[-1]) == ("[None, 'slow', 'r1']", "['r2', 'slow', 'r1']")


async def test_results_come_back_in_the_order_in_which_they_first_finished(serve):
    served = serve(delayed({"a": 0.6, "b": 0.3}))
    body = """
        order = []
        async def one(name):
            order.append((await lite(name, label=LABEL))["summary"])
            order.append((await lite(name + "2"))["summary"])
        await asyncio.gather(*map(one, "abc"))
        log((await lite(" ".join(order)))["summary"])
    """

    first = await run_script(served, body.replace("LABEL", "name"))
    second, asked = await rerun(served, first, body.replace("LABEL", "name.replace('c', 'renamed')"))

    assert first.log != ["a a2 b b2 c c2"]
    assert (second.log, asked) == (first.log, [])


async def test_a_long_replay_keeps_that_order_when_only_some_results_lead_to_calls(serve):
    served = serve(obedient)
    body = """
        async def one(number):
            log((await lite(f"item {number}"))["summary"])
            if number % 13 == 5:
                log((await lite(f"after {number}"))["summary"])
        limit = asyncio.Semaphore(40)
        async def limited(number):
            async with limit:
                await one(number)
        await pipeline(range(50), limited)
    """

    first = await run_script(served, body)
    second, asked = await rerun(served, first)

    assert len(set(first.log)) == 54
    assert (second.log, asked) == (first.log, [])


async def test_an_edit_upstream_redoes_what_built_on_it_and_its_push_does_not_collide(serve):
    served = serve(obedient)
    body = """
        fix = "$ echo {1} > {0} && git add -A && git commit -qm fix && git push -q origin HEAD:refs/heads/fix/{0}"
        await parallel([lambda: lite(fix.format("a", "TEXT")), lambda: lite(fix.format("b", "one"))])
        await lite("$ git fetch -q && git show origin/fix/b:b")
        merge = "$ git fetch -q; for b in $(git branch -r | grep fix/); do git merge -q --no-edit $b; done"
        log((await lite(merge))["branch"])
    """

    first = await run_script(served, body.replace("TEXT", "one"))
    same, asked = await rerun(served, first)
    assert (same.log, asked) == (first.log, [])
    edited, asked = await rerun(served, first, body.replace("TEXT", "two"))

    assert [prompt[:16] for prompt in asked] == ["$ echo two > a &", "$ git fetch -q; "]
    assert (served.read(edited, "a"), served.read(edited, "b")) == ("two", "one")
    assert git(served.repo, "show", "fix/a:a") == "two"
    assert f"do not need them: `{first.branch}`\n" in api.report(edited.run_id)
    assert served.read(first, "a") == "one"
    assert (await rerun(served, edited))[1] == []


async def test_shared_files_come_back_and_a_redone_shared_call_makes_later_ones_stale(serve):
    served = serve(obedient)
    body = """
        def shared(command):
            return lite("$ " + command, vm_mode="shared")
        slow = shared("cd /tmp; export WHO=a; echo 1 > /workspace/a; sleep 0.3")
        await asyncio.gather(slow, shared("echo TEXT > NAME"))
        open("by-script", "w").write(open("a").read())
        await shared("cat a b* > joined; echo $WHO >> joined")
        log(open("joined").read().split())
    """

    first = await run_script(served, body.replace("TEXT", "2").replace("NAME", "b-old"))
    same, asked = await rerun(served, first)
    assert (first.log, same.log, asked) == (["['1', '2', '1']"], first.log, [])
    edited, asked = await rerun(served, first, body.replace("TEXT", "3").replace("NAME", "b-new"))

    assert [prompt[:8] for prompt in asked] == ["$ cat a ", "$ echo 3"]
    assert edited.branch == first.branch == f"agent/{first.run_id}"
    assert served.files(edited) == ["README.md", "a", "b-new", "by-script", "joined"]
    assert edited.log == ["['1', '3', '1']"]


async def test_with_random_delays_failures_and_kills_no_finished_call_runs_again(serve, tmp_path):
    dice, lock, failed = random.Random(3), threading.Lock(), set()

    def policy(request):
        with lock:
            delay, fails = dice.uniform(0, 0.3), dice.random() < 0.2 and ticket_of(request) not in failed
            failed.add(ticket_of(request))
        time.sleep(delay)
        return conclude("No.", "failed") if fails else obedient(request)

    served = serve(policy)
    body = TWO_STAGES.replace('f"item {n}"', 'f"$ echo item {n} | tee file" if n < 2 else f"item {n}"')
    flags = ["--yes", "--concurrency", "3", "--json"]
    process, kills = Command("workflow", "run", script(tmp_path, body), *flags, *served.flags, cwd=served.repo), 0
    await until(lambda: served.requests)
    assert "another process" in cli("resume", only_run()).err
    finished, asked = set(), 0
    while True:
        enough = len(served.requests) + dice.randint(2, 7)
        await until(lambda: not process.alive or len(served.requests) >= enough)  # noqa: B023
        time.sleep(dice.uniform(0, 0.1))
        code = process.signal().wait().code
        assert not finished & {ticket_of(request) for request in served.requests[asked:]}
        if code == 0:
            break
        kills += code == -signal.SIGKILL
        done = [event.call for event in recorded(only_run(), CallEnded) if event.status == "done"]
        finished, asked = {api.state_of(call).started.ticket for call in done}, len(served.requests)
        process = Command("resume", only_run(), *flags)

    assert kills >= 3
    assert process.json["log"] == [str([f"after item {n}" for n in range(10)])]
    assert len(process.json["branches"]) == 2


async def test_a_retry_keeps_what_its_failed_attempt_left_and_is_not_paid_again(serve):
    tried = set()

    def policy(request):
        if request.results and ticket_of(request) not in tried:
            tried.add(ticket_of(request))
            return conclude("No.", "failed")
        return obedient(request)

    served = serve(policy)
    body = """
        async def twice(prompt, **more):
            try:
                return await lite(prompt, **more)
            except WorkflowAgentError:
                return await lite(prompt, **more)
        push = "$ echo 1 > a; git add a; git commit -qm a; git push -qf origin HEAD:refs/heads/fix/a"
        await asyncio.gather(twice("$ echo 1 > kept", vm_mode="shared"), twice(push))
        log(open("kept").read())
    """

    first = await run_script(served, body)
    delivered = git(served.repo, "rev-parse", f"agent/{first.run_id}")
    second, asked = await rerun(served, first)
    assert (second.status, second.log, asked) == ("done", ["1\n"], [])
    broken, _ = await rerun(served, first, "raise KeyError")

    assert broken.status == "failed"
    assert git(served.repo, "rev-parse", f"agent/{first.run_id}") == delivered


async def test_a_call_that_missed_a_branch_is_stale_once_it_is_there_and_a_bystander_is_not(serve):
    failing = {"$ echo 1 > a; git add a; git commit -qm a; git push -q origin HEAD:refs/heads/fix/a"}
    served = serve(delayed({}, failing))
    body = f"""
        await parallel([lambda: lite({min(failing)!r})])
        await asyncio.gather(lite("Is fix/a there?"), lite("$ git fetch -q; git branch -r"))
        await lite("$ git add --all")
    """

    first = await run_script(served, body)
    failing.clear()
    _, asked = await rerun(served, first)

    assert [prompt[:8] for prompt in asked] == ["$ echo 1", "$ git fe", "Is fix/a"]
