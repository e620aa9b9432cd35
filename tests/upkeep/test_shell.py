"""`agent shell`: what a person can do there, and what becomes of their changes."""

import os
import signal
import sys
from contextlib import contextmanager

import pexpect
import pytest

from agent import api
from agent.sandbox import kept_sandboxes
from tests.network.servers import serving
from tests.support.repos import git
from tests.support.runs import cli, file_steps, finish, only_run, plan, playing, shell, step, until
from tests.support.wires import call
from tests.support.workflows import obedient, run_script

SECRET = "made-up-secret-4417"
PROMPT = r"[#$] $"


def one_file():
    steps, tasks = file_steps("a")
    return playing(plan(*steps), tasks)


@contextmanager
def on_a_terminal(run_id, **how):
    arguments = ["-m", "agent", "shell", run_id]
    how |= {"dimensions": (30, 100), "timeout": 120, "encoding": "utf-8"}
    with pexpect.spawn(sys.executable, arguments, **how) as terminal:
        terminal.expect(PROMPT)
        yield terminal


def as_a_background_job():
    signal.signal(signal.SIGINT, signal.SIG_IGN)


def enter(terminal, line, shown):
    terminal.sendline(line)
    terminal.expect(shown)


@pytest.mark.parametrize("backend", ["docker", "bubblewrap", "none"])
async def test_a_change_on_a_terminal_becomes_an_unchecked_step_until_the_run_is_resumed(serve, backend):
    served = serve(one_file())
    result = await served.run(sandbox=backend)
    assert result.verified

    with on_a_terminal(result.run_id) as terminal:
        enter(terminal, "stty size; cat a", r"30 100\s+x")
        terminal.setwinsize(40, 120)
        enter(terminal, "until [ \"$(stty size)\" = '40 120' ]; do sleep 0.05; done; echo re''sized", "resized")
        enter(terminal, "(echo sl''eeping; exec sleep 600)", "sleeping")
        terminal.sendintr()
        enter(terminal, "echo code $?", "code 130")
        enter(terminal, "echo mine > b; exit 5", "committed on agent/.*not verified until")
        terminal.expect(pexpect.EOF)
    assert terminal.exitstatus == 5

    changed = api.status(result.run_id)
    assert (changed.status, changed.verified, served.read(changed, "b")) == ("stopped", False, "mine")
    assert git(served.repo, "log", "-1", "--format=%s", changed.branch) == "Changes made by hand"
    assert "**Changes made by hand** (done, unchecked)" in api.report(result.run_id)
    resumed = await api.resume(result.run_id)
    assert resumed.verified and served.files(resumed) == ["README.md", "a", "b"]
    assert "The user changed b (new)" in served.planner_requests[-1].prompt
    assert await kept_sandboxes() == []


async def test_piped_commands_get_the_runs_files_network_and_secrets_and_a_look_changes_nothing(serve, monkeypatch):
    monkeypatch.setenv("TOKEN", SECRET)
    served = serve(one_file())
    with serving({"/": b"granted\n"}) as granted, serving({"/": b"other\n"}) as other:
        result = await served.run(secrets=["TOKEN"], allow_hosts=[f"127.0.0.1:{granted.port}"])
        fetch = "".join(f"curl -fs --noproxy '' 127.0.0.1:{site.port}\n" for site in (granted, other))
        look = cli("shell", result.run_id, stdin=f"cat a\n{fetch}echo ${{#TOKEN}} >&2\nsleep 600 &\nexit 7\n")

    assert (look.code, look.out) == (7, "x\ngranted\n")
    assert look.err.startswith(f"{len(SECRET)}\nblocked_host: 127.0.0.1:{other.port}") and not other.requests
    assert "No files were changed." in look.err
    assert api.status(result.run_id) == result
    assert await kept_sandboxes() == []

    leak = cli("shell", result.run_id, stdin="echo $TOKEN > b; echo mine > c")
    assert leak.code == 2 and "A secret's value is in b" in leak.err
    assert "sandbox" not in cli("clean").out
    assert cli("shell", result.run_id, stdin="rm b").code == 0
    assert served.files(result) == ["README.md", "a", "c"]


async def test_changes_during_a_step_stay_in_it_and_the_model_is_told(serve):
    work = [shell("echo theirs > a"), call("ask_user", question="More?"), shell("cat a"), finish()]
    served = serve(playing(plan(step("Write a.", "test -f a")), {"Write a.": work}))
    parked = await served.run()

    assert "stay in step 1" in cli("shell", parked.run_id, stdin="echo mine >> a").err
    assert api.status(parked.run_id).question == "More?"
    result = await api.resume(parked.run_id, answer="No.")

    last = served.requests_for("Write a.")[-1]
    assert "I worked by hand in the sandbox during step 1, on a." in last.prompt
    assert last.results[-1].endswith("theirs\nmine") and served.read(result, "a") == "theirs\nmine"
    assert "Step 1 includes changes made by hand to a." in api.report(result.run_id)


async def test_a_failed_steps_files_are_there_to_mend_and_its_checks_run_again(serve):
    work = [shell("test -f a || echo wrong > a"), finish()]
    served = serve(playing(plan(step("Write a.", "grep right a", "test -f b")), {"Write a.": work}))
    failed = await served.run(sandbox="bubblewrap")
    assert failed.status == "failed"

    assert cli("shell", failed.run_id, stdin="sed -i s/wrong/right/ a; touch b").code == 0
    assert "also holds what the failed step 1 had left" in api.report(failed.run_id)
    result = await api.resume(failed.run_id)
    assert result.verified and served.read(result, "a") == "right"


async def test_a_change_before_approval_outlasts_a_closed_terminal_a_kill_and_an_include(serve):
    served = serve(one_file())
    (served.repo / "notes").write_text("untracked\n")
    waiting = await served.run(yes=False, sandbox="bubblewrap")

    for name, ending in (("b", signal.SIGHUP), ("c", signal.SIGKILL)):
        with on_a_terminal(waiting.run_id, preexec_fn=as_a_background_job) as terminal:
            enter(terminal, f"echo mine > {name}; echo wr''itten", "written")
            os.kill(terminal.pid, ending)
            terminal.expect(pexpect.EOF)
    assert served.files(api.status(waiting.run_id)) == ["README.md", "b"]

    result = await api.resume(waiting.run_id, yes=True, include=["notes"])
    assert result.verified and served.files(result) == ["README.md", "a", "b", "c"]


async def test_it_is_refused_for_a_run_at_work_and_for_a_workflow(serve):
    served = serve(playing(plan(step("Wait.")), {"Wait.": shell("sleep 600")}))
    working = served.start("--yes", "--sandbox", "bubblewrap")
    await until(lambda: served.requests_for("Wait."))
    refused = cli("shell", only_run(), stdin="touch b")
    assert refused.code == 2 and f"Park it with `agent stop {only_run()}`" in refused.err
    working.signal(signal.SIGINT).wait()

    workflow = await run_script(serve(obedient), "log('nothing')", sandbox="bubblewrap")
    refused = cli("shell", workflow.run_id)
    assert refused.code == 2 and "Check out its branch" in refused.err
