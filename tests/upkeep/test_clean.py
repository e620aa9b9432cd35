"""`agent clean` removes what ended runs left, and nothing that anyone still needs."""

import os
import signal
import time

from agent import api
from agent.runner.ownership import configure, owning
from agent.runner.provision import cached_setups, remove_cached_setups
from agent.sandbox import SandboxSpec, image_id, kept_sandboxes, open_sandbox
from agent.store import RunLog, is_owned, open_store
from agent.workflow.state import WorkflowState
from tests.support.repos import git
from tests.support.runs import cli, file_steps, only_run, plan, playing, shell, step, until
from tests.support.wires import call
from tests.support.workflows import obedient, run_script

LONG_AGO = time.time() - 30 * 86400


async def leave_sandbox(name, backend="bubblewrap"):
    """As a run does that is killed, or whose engine is down, while it winds up."""
    await (await open_sandbox(SandboxSpec(name, backend), print)).close()


def leave_scratch(run_id):
    (folder := open_store().folder(run_id) / "origin.git" / "scratch-left").mkdir()
    return folder


async def test_only_the_leftovers_of_ended_runs_go_and_those_runs_still_work(serve, agent_home):
    (a, b), tasks = file_steps("a", "b")
    served = serve(playing(plan(a), tasks, message=plan(b)))
    ended = await served.run(sandbox="bubblewrap")
    parked = await served.run(sandbox="bubblewrap", yes=False)
    await leave_sandbox(ended.run_id, "docker")
    for name in (f"{ended.run_id}-provisional", "forgotten", "in-use"):
        await leave_sandbox(name)
    stale, needed = leave_scratch(ended.run_id), leave_scratch(parked.run_id)
    everything, branches, report = await kept_sandboxes(), git(served.repo, "branch", "-v"), api.report(ended.run_id)

    with RunLog(open_store(), "in-use"):
        rehearsal = cli("clean", "--dry-run")
        assert f"Would remove sandbox {ended.run_id}\n" in rehearsal.out
        assert await kept_sandboxes() == everything and stale.exists()
        done = cli("clean")
        assert done.code == 0 and f"Removed scratch folder {stale}" in done.out
        assert cli("clean").out == "There is nothing to remove.\n"
        assert is_owned(open_store(), "in-use")

    assert await kept_sandboxes() == sorted([parked.run_id, "in-use"])
    assert (stale.exists(), needed.exists()) == (False, True)
    assert sorted(os.listdir(agent_home / "locks")) == sorted([parked.run_id, "in-use"])
    assert (git(served.repo, "branch", "-v"), api.report(ended.run_id)) == (branches, report)
    assert b"+x" in await api.diff(ended.run_id)
    assert [change.path for change in await api.apply(ended.run_id)] == ["a"]
    assert served.files(await api.tell(ended.run_id, "And b.")) == ["README.md", "a", "b"]


async def test_a_run_is_forgotten_only_once_it_is_not_at_work_and_its_branch_stays(serve):
    steps, tasks = file_steps("a")
    served = serve(playing(plan(*steps, step("Wait.")), tasks | {"Wait.": shell("sleep 600")}))
    working = served.start("--yes", "--sandbox", "bubblewrap")
    await until(lambda: served.requests_for("Wait."))
    run_id = only_run()

    assert cli("clean").out == "There is nothing to remove.\n"
    refused = cli("clean", run_id)
    assert refused.code == 2 and f"agent stop {run_id}" in refused.err
    working.signal(signal.SIGINT).wait()
    assert cli("clean", run_id, "no-such-run").code == 2
    assert f"Would remove run {run_id}" in cli("clean", "--dry-run", run_id).out
    assert await kept_sandboxes() == [only_run()]

    assert cli("clean", run_id).out == f"Removed sandbox {run_id}\nRemoved run {run_id}\n"
    assert (api.list_runs(), await kept_sandboxes(), open_store().folder(run_id).exists()) == ([], [], False)
    assert git(served.repo, "show", f"agent/{run_id}:a") == "x"


async def test_a_workflows_children_end_with_it_and_are_forgotten_with_it(serve):
    served = serve(lambda r: call("ask_user", question="Which?") if "Ask." in r.prompt else obedient(r))
    parked = await run_script(served, "await lite('Ask.')", sandbox="bubblewrap")
    (child,) = open_store().runs(parked.run_id)
    await leave_sandbox(child.id)
    cli("clean")
    assert child.id in await kept_sandboxes()

    (served.repo.parent / "flow.py").write_text("log('Nothing is left to ask.')")
    assert (await api.resume(parked.run_id)).status == "done"
    await leave_sandbox(child.id)
    cli("clean")
    assert await kept_sandboxes() == []

    assert f"agent clean {parked.run_id}" in cli("clean", child.id).err
    assert cli("clean", parked.run_id).code == 0
    assert open_store().runs(parked.run_id) == open_store().runs() == []


async def test_an_ended_workflows_refs_leave_its_remote_and_the_report_says_so(serve, tmp_path):
    served, remote = serve(obedient), tmp_path / "remote.git"
    git(tmp_path, "clone", "--quiet", "--bare", str(served.repo), str(remote))
    result = await run_script(served, "log('Done.')", sandbox="bubblewrap")
    with owning(open_store(), result.run_id, WorkflowState) as (log, state):
        configure(log, state.settings.overridden({"remote": str(remote)}))
    for run_id in (result.run_id, "another"):
        git(remote, "update-ref", f"refs/longleash/{run_id}/origin/heads/fix", "main")

    assert f"Would remove remote refs {result.run_id}" in cli("clean", "--dry-run").out
    away = remote.rename(tmp_path / "away")
    unreachable = cli("clean")
    assert unreachable.code == 1 and "Could not remove remote refs" in unreachable.err
    away.rename(remote)
    assert f"Removed remote refs {result.run_id}" in cli("clean").out
    refs = git(remote, "for-each-ref", "--format=%(refname)").split()
    assert refs == ["refs/heads/main", "refs/longleash/another/origin/heads/fix"]
    assert "removed this workflow's refs" in api.report(result.run_id)


async def test_demo_repos_and_cached_setups_go_when_they_are_old(serve, agent_home):
    assert cli("demo", "--sandbox", "bubblewrap").code == 0
    (demo,) = (agent_home / "demos").iterdir()
    served = serve(playing(call("investigate", question="Look."), {"Look.": call("ask_user", question="At what?")}))
    await served.run(setup=["touch ~/installed"])
    try:
        (setup,) = cached_setups()
        cli("clean", api.list_runs()[0].run_id)
        cli("clean")
        assert demo.exists() and await image_id(setup.image)

        for path in (demo, *demo.rglob("*")):
            os.utime(path, (LONG_AGO, LONG_AGO))
        (entry,) = (agent_home / "setups").glob("*.json")
        entry.write_text(setup.model_copy(update={"created": LONG_AGO}).model_dump_json())
        assert f"Would remove cached setup {setup.image}" in cli("clean", "--dry-run").out
        assert demo.exists() and await image_id(setup.image)
        assert f"Removed demo repo {demo}" in cli("clean").out
        assert (demo.exists(), await image_id(setup.image), api.list_runs()) == (False, None, [])
    finally:
        await remove_cached_setups(0)
