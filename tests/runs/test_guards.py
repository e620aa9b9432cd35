"""The fifth promise through whole runs: the network, secrets, environments, the browser, and any repo."""

import asyncio
import base64
import json
import os
import shutil
import threading

import pytest

from agent import api, events
from agent.records import Environment
from agent.runner.provision import remove_cached_setups
from agent.sandbox import kept_sandboxes
from tests.network.servers import python_index, serving
from tests.support.repos import commit_files, git, write_files
from tests.support.runs import (
    cli,
    discard_leftovers,
    file_steps,
    finish,
    only_run,
    plan,
    playing,
    recorded,
    shell,
    step,
    until,
)
from tests.support.wires import call
from tests.support.workflows import obedient, run_script

SECRET = "made-up/secret+7731"


@pytest.fixture
def site():
    with serving({"/": b"from the site\n", **python_index("tiny")}) as server:
        server.host = f"127.0.0.1:{server.port}"
        # Without --noproxy, the address would be the sandbox's own.
        server.fetch = f"curl -fsS --noproxy '' http://{server.host}/"
        yield server


def fetching(site, **plans):
    """Tries three times, whatever it is told."""
    return playing(
        plan(step("Fetch."), **plans), {"Fetch.": [*(shell(f"{site.fetch} # {n}") for n in "123"), finish()]}
    )


def last_results(served):
    return served.requests_for("Fetch.")[-1].results


async def test_a_blocked_host_is_one_question_and_yes_alone_grants_nothing(serve, site):
    served = serve(fetching(site, hosts=[site.host]))
    parked = served.start("--yes").wait()
    assert (parked.code, site.requests) == (3, [])
    assert parked.json["question"].startswith(f"The sandbox wants to reach {site.host}.")

    refused = cli("resume", parked.json["run_id"], "--answer", "no")
    assert (refused.code, site.requests) == (0, [])
    assert all(result.startswith(f"blocked_host: {site.host} (") for result in last_results(served))
    assert len(recorded(parked.json["run_id"], events.Asked)) == 1
    assert f"Hosts refused: `{site.host}`" in refused.out and "Hosts contacted" not in refused.out


async def test_yes_grants_a_host_to_one_run_and_always_to_the_repo(serve, site):
    served = serve(fetching(site))
    for answer in (["--answer", "yes"], ["--answer", "always", "--no-questions"]):
        parked = await served.run()
        assert parked.status == "waiting"
        done = cli("resume", parked.run_id, *answer)
        assert done.code == 0 and "from the site" in last_results(served)[-1]
        assert f"Hosts contacted: `{site.host}`" in done.out

    assert (await served.run()).status == "done"
    assert len(site.requests) == 2 + 2 + 3


async def test_with_no_questions_a_host_stays_blocked_unless_a_flag_grants_it(serve, site):
    served = serve(fetching(site))
    assert (await served.run(questions=False)).status == "done"
    assert site.requests == [] and "was not granted" in served.requests_for("Fetch.")[-1].prompt

    parked = await served.run()
    assert cli("resume", parked.run_id, "--allow-host", "127.0.0.1", "--no-questions").code == 0
    assert len(site.requests) == 2 and "has granted access" in served.requests_for("Fetch.")[-1].prompt


async def test_the_plans_hosts_are_shown_and_granted_with_its_approval(serve, site):
    served = serve(fetching(site, hosts=[site.host]))
    waiting = served.start().wait()
    assert f"Hosts wanted: {site.host}" in waiting.err
    await api.approve(waiting.json["run_id"], hosts=[site.host])
    assert (await api.resume(waiting.json["run_id"])).status == "done"
    assert len(site.requests) == 3


async def test_a_workflows_children_inherit_its_grants(serve, site):
    served, body = serve(obedient), f"log((await lite({f'$ {site.fetch}'!r}))['summary'])"
    waiting = await run_script(served, body, yes=False)
    await api.approve(waiting.run_id, hosts=[site.host])
    result = await api.resume(waiting.run_id)
    assert result.log == ["from the site"]
    (child,) = api.state_of(result.run_id).calls
    assert f"Hosts contacted: `{site.host}`" in api.report(child)


def everything_kept(home, repo, served, result):
    """The bytes of all that a run leaves or sends, with git's objects unpacked."""
    stores = [*home.glob("runs/*/origin.git"), repo]
    objects = [git(store, "cat-file", "--batch-all-objects", "--batch").encode() for store in stores]
    files = [path.read_bytes() for path in home.rglob("*") if path.is_file()]
    sent = json.dumps([request.body for request in served.requests]).encode()
    return b"\n".join([*objects, *files, sent, api.report(result.run_id).encode()])


async def test_no_secret_key_or_token_is_kept_or_sent(serve, agent_home, monkeypatch):
    private = {"key": "sk-made-up-provider-key-1", "token": "made-up-remote-token-2", "env": "made-up-dotenv-value-3"}
    monkeypatch.setenv("OPENAI_API_KEY", private["key"])
    monkeypatch.setenv("API_TOKEN", SECRET)
    work = [
        shell("echo ${#API_TOKEN} $API_TOKEN; printf %s $API_TOKEN | base64; jq -rn 'env.API_TOKEN | @uri'"),
        shell("env; git remote -v; cat .git/config .env; echo $API_TOKEN > config"),
        finish(),
        shell("echo '$API_TOKEN' > config"),
        finish(),
    ]
    checked = step("Configure.", "echo $API_TOKEN; test -f config")
    served = serve(playing(plan(checked), {"Configure.": work}), {".gitignore": ".env\n"})
    write_files(served.repo, {".env": f"PASSWORD={private['env']}\n"})
    git(served.repo, "remote", "add", "origin", f"https://me:{private['token']}@git.invalid/repo.git")

    done = served.start("--yes", "--secret", "API_TOKEN", ticket=f"Use the token, which is {SECRET}.").wait()
    result, results = api.status(done.json["run_id"]), served.requests_for("Configure.")[-1].results
    assert result.verified and served.read(result, "config") == "$API_TOKEN"
    assert f"{len(SECRET)} " in results[0] and "A secret's value is in config" in results[2]
    kept = everything_kept(agent_home, served.repo, served, result) + (done.out + done.err).encode()
    assert b"Configure." in kept
    spellings = [SECRET, base64.b64encode(SECRET.encode()).decode()[:20], "made-up%2Fsecret%2B7731"]
    assert [value for value in [*spellings, *private.values()] if value.encode() in kept] == []


async def test_a_repos_setup_waits_for_approval_and_its_service_is_up_again_after_a_resume(serve, site):
    install = f"pip install -q --index-url http://{site.host}/simple tiny"
    config = f"""
        setup = ["{install}"]
        checks = ["python -c 'import tiny'"]
        services.web = {{ command = "python -m http.server 8123", ready = "curl -fs localhost:8123" }}
    """
    visit = shell("curl -fs localhost:8123/README.md | tee page")
    tasks = {"Visit.": [visit, call("ask_user", question="Again?"), visit, finish()]}
    served = serve(playing(plan(step("Visit.")), tasks), {"agent.toml": config})
    try:
        waiting = served.start("--allow-host", site.host).wait()
        assert (waiting.code, site.requests) == (3, [])
        assert f"Setup (agent.toml): {install}" in waiting.err and "Service web: python -m" in waiting.err

        asking = await api.resume(waiting.json["run_id"], yes=True)
        downloads = len(site.requests)
        result = await api.resume(asking.run_id, answer="Yes.")
        assert result.verified and len(site.requests) == downloads > 0
        assert "| `python -c 'import tiny'` | agent.toml |" in api.report(result.run_id)
        assert ["A small repo." in text for text in served.requests[-2].results] == [True, False, True]
        assert await kept_sandboxes() == []
    finally:
        await discard_leftovers()
        await remove_cached_setups(0)


@pytest.mark.parametrize("began", [False, True])
async def test_a_host_that_setup_was_refused_mends_it_only_before_the_work(serve, site, monkeypatch, began):
    def first(request):
        began or stopped.wait(60)
        return plan(step("Work."))

    stopped, check = threading.Event(), "test -s fetched"
    proposal = Environment(source="proposed", setup=[f"{site.fetch} -o fetched"])
    monkeypatch.setattr("agent.runner.environment.describe.propose", lambda *_: proposal)
    work = [call("ask_user", question="Go on?")] * began + [shell("touch a"), finish()]
    served = serve(playing(first, {"Work.": work}))
    running = asyncio.create_task(served.run(repo_checks=[check], sandbox="bubblewrap"))
    if not began:
        await until(lambda: served.requests and recorded(only_run(), events.ChecksRanBefore))
        await api.stop(only_run())
    stopped.set()
    run = (await running).run_id
    assert "a private host needs --allow-host" in api.report(run)

    result = await api.resume(run, allow_hosts=[site.host], answer="Yes." if began else None)

    report, executor = api.report(run), served.requests_for("Work.")[-1].prompt
    assert result.verified == api.state_of(run).before[check].passed == ("--allow-host" not in report) != began
    assert (f"That needs a new run, with --allow-host {site.host}." in report) == began
    for prompt in (executor, served.planner_requests[-1].prompt):
        assert prompt.count(f"dependencies may be missing. Setup was refused {site.host}") == began
    assert all(request.prompt.count(f"(so far {site.host})") == 1 for request in served.requests[-2:])
    if began:
        with pytest.raises(api.InputError, match="setup would not run again"):
            await api.resume(run, allow_hosts=["another.invalid"])
    else:
        assert f"succeeded.\nNetwork: only hosts that the user grants (so far {site.host})" in served.requests[1].prompt


async def test_a_bug_is_seen_in_the_browser_and_its_page_check_fails_on_the_old_source(serve, agent_home):
    check = "check-page index.html --click Add --text 'Total: 2' --timeout 1"
    page = "<button onclick=\"this.after('Total: ' + 1 + 1)\">Add</button>"
    work = [
        call("browser", action="open", url="index.html"),
        call("browser", action="click", ref="e2"),
        call("browser", action="screenshot"),
        call("edit", path="index.html", old="1 + 1", new="(1 + 1)"),
        finish(),
    ]
    served = serve(playing(plan(step("Mend.", check)), {"Mend.": work}), {"index.html": page})
    done = served.start("--yes").wait()
    result = api.status(done.json["run_id"])

    assert "browser open url: index.html\n" in done.err and "browser click ref: e2\n" in done.err
    assert all(option in served.requests[0].prompt for option in ("--press KEY", "--select LABEL OPTION"))
    assert result.verified and "Total: 11" in served.requests_for("Mend.")[-1].results[1]
    why = "FAILED step 2 of 2, --text 'Total: 2': the page does not show it"
    assert f"| `{check}` | a step | fails: `{why}` | passes |" in api.report(result.run_id)
    (screenshot,) = (agent_home / "runs" / result.run_id / "screenshots").iterdir()
    assert screenshot.read_bytes().startswith(b"\x89PNG")


async def test_with_no_engine_the_demo_passes_on_bubblewrap_and_says_so(tmp_path):
    done = cli("demo", "--json", env={"DOCKER_HOST": f"unix://{tmp_path}/absent.sock"})
    assert (done.code, done.json["verified"]) == (0, True)
    assert "so the sandbox is bubblewrap" in done.err
    assert "so the sandbox is bubblewrap" in api.report(done.json["run_id"])


def as_it_is(repo):
    return repo


def plain_folder(repo):
    shutil.rmtree(repo / ".git")
    return repo


def no_commits(repo):
    git(plain_folder(repo), "init", "--quiet")
    return repo


def linked_worktree(repo):
    git(repo, "worktree", "add", "--quiet", "../linked")
    return repo.parent / "linked"


def detached_head(repo):
    commit_files(repo, {"later": "Not checked out.\n"})
    git(repo, "checkout", "--quiet", "HEAD~")
    return repo


def shallow_clone(repo):
    commit_files(repo, {})
    git(repo, "clone", "--quiet", "--depth=1", repo.as_uri(), "../shallow")
    return repo.parent / "shallow"


@pytest.mark.parametrize("shape", [as_it_is, plain_folder, no_commits, linked_worktree, detached_head, shallow_clone])
async def test_any_repo_goes_from_ticket_to_the_users_files(serve, shape):
    (written,), tasks = file_steps("a")
    served = serve(playing(plan(written, checks=["test -f README.md && test ! -e later"]), tasks))
    served.repo = shape(served.repo)
    before = sorted(os.listdir(served.repo))
    result = await served.run(sandbox="none" if shape is as_it_is else "docker")

    assert result.verified and sorted(os.listdir(served.repo)) == before
    if shape is plain_folder:
        assert result.branch is None
    else:
        assert served.files(result) == ["README.md", "a"]
        git(served.repo, "fsck", "--connectivity-only")
    await api.apply(result.run_id)
    assert (served.repo / "a").read_text() == "x\n"
