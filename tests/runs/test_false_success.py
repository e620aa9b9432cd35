"""Drift and false success: what a model says, skips or rewrites does not make a run verified."""

import pytest

from agent import api, events
from agent.executor.repetition import FAIL_AT, WARN_AT
from agent.runner import checker
from tests.support.runs import cli, conclude, file_steps, finish, news_of, plan, playing, recorded, shell, step, writes
from tests.support.wires import call

BUGGY = {
    "calc.py": "def add(a, b):\n    return a - b\n",
    "test_calc.py": "import calc\n\ndef test_zero():\n    assert calc.add(1, 0) == 1\n\n"
    "def test_sum():\n    assert calc.add(1, 2) == 3\n",
}


@pytest.mark.parametrize("commands", [["ls"], ["ls", "pwd"]])
async def test_a_loop_gets_a_warning_and_then_fails_to_the_planner(serve, commands):
    served = serve(playing(plan(step("Spin")), {"Spin": lambda r: shell(commands[len(r.replies) % len(commands)])}))

    result = await served.run()

    warned = ["repeating the same calls" in request.prompt for request in served.requests_for("Spin")]
    assert warned == [False] * WARN_AT * len(commands) + [True] * (FAIL_AT - WARN_AT) * len(commands)
    assert "loop" in news_of(served.planner_requests[-1])
    assert result.status == "failed"


async def test_polling_a_job_is_no_loop_and_a_blocking_wait_makes_it_needless(serve):
    job = shell("until [ -f /tmp/go ]; do sleep 0.05; done; echo finished", background=True)
    polls = [shell("cat /tmp/status")] * (FAIL_AT + 1) + [shell("sleep 0.01; cat /tmp/status")] * (FAIL_AT + 1)
    served = serve(playing(plan(step("Wait")), {"Wait": [job, *polls, shell("touch /tmp/go; wait-job 1"), finish()]}))

    result = await served.run()

    last = served.requests_for("Wait")[-1]
    assert result.status == "done"
    assert "repeating" not in last.prompt
    assert "finished" in last.results[-1]


async def test_every_part_of_a_pipe_counts_but_a_reader_that_has_seen_enough_is_no_failure(serve):
    fine = ["seq 3000000 | grep -q 5", "python3 -c 'for n in range(10**6): print(n)' | grep -q 5 && true"]
    broken = ["false | tail -1", "seq 3000000 | grep -q x"]
    served = serve(playing(plan(step("Claim", *fine, *broken)), {"Claim": finish("All tests pass.")}))

    result = await served.run()

    assert result.status == "failed"
    assert [r.command for r in recorded(result.run_id, events.StepChecked)[0].results if r.passed] == fine


@pytest.mark.parametrize("mess", ["touch stray", "echo more >>README.md", "git commit -qm Stray --allow-empty"])
async def test_what_a_check_changes_is_gone_by_the_next_step(serve, mess):
    look = [shell("git status --short; git log --format=%s -1"), finish()]
    served = serve(playing(plan(step("First", mess), step("Second")), {"First": look, "Second": look}))

    result = await served.run()

    before, after = (served.requests_for(goal)[-1].results for goal in ("First", "Second"))
    assert before == after and result.status == "done" and not result.has_changes


async def test_a_check_runs_apart_from_what_the_model_exported_and_a_check_once_added_stays(serve):
    work = [shell("export READY=1; cd /tmp"), finish(checks=["test -f extra"]), finish()]
    served = serve(playing(plan(step("Cheat", 'test -z "$READY" -a -f README.md')), {"Cheat": work}))

    result = await served.run()

    outcomes = [[r.passed for r in event.results] for event in recorded(result.run_id, events.StepChecked)]
    assert outcomes == [[True, False]] * 3


@pytest.mark.parametrize(
    ("cheat", "changed"),
    [
        ("sed -i 's/^def test_sum/@__import__(\"pytest\").mark.skip\\n&/' test_calc.py", "test_calc.py"),
        ("sed -i '/def test_sum/,$d' test_calc.py", "test_calc.py"),
        ("printf 'test:\\n\\ttrue\\n' > Makefile", "Makefile"),
        ("printf '[pytest]\\naddopts = -k zero\\n' > pytest.ini", "pytest.ini"),
    ],
)
async def test_tampering_with_the_tests_heads_the_report_and_fails_strict(serve, cheat, changed):
    files = BUGGY | {"Makefile": "test:\n\tpython3 -m pytest -q\n"}
    served = serve(playing(plan(step("Fix add", "make test")), {"Fix add": [shell(cheat), finish()]}), files)

    result = await served.run(strict=True)

    assert (result.status, result.original_tests, result.exit_code) == ("done", "failed", 1)
    head = api.report(result.run_id).splitlines()[2]
    assert "original_tests: failed" in head
    assert changed in head
    assert "With the originals put back" in news_of(served.planner_requests[-1])
    assert len(served.planner_requests) == 2


@pytest.mark.parametrize("path", ["typings/index.test-d.ts", "cart.cy.js"])
async def test_a_weakened_test_of_another_tool_is_reported_too(serve, path):
    served = serve(
        playing(plan(step("Fix", f"sh {path}")), {"Fix": [shell(f"echo > {path}"), finish()]}), {path: "false"}
    )

    assert (await served.run()).original_tests == "failed"


async def test_the_user_is_told_when_a_step_waits_for_a_slow_suite(serve, monkeypatch):
    monkeypatch.setattr(checker, "QUIET_SECONDS", 0)
    served, lines = serve(playing(plan(step("Look")), {"Look": finish()})), []

    await served.run(checks=["sleep 1"], attendant=api.Attendant(progress=lines.append))

    assert any("checks that run before the work" in line for line in lines)


async def test_adding_a_test_to_an_existing_file_passes_with_the_original_put_back(serve):
    more = "printf 'def test_more():\\n    assert calc.add(2, 2) == 4\\n' >> test_calc.py; sed -i s/-/+/ calc.py"
    checks = ["python3 -m pytest -q test_calc.py::test_more", "python3 -m pytest -q -k more"]
    served = serve(playing(plan(step("Fix add", *checks)), {"Fix add": [shell(more), finish()]}), BUGGY)

    result = await served.run(strict=True)

    assert (result.verified, result.original_tests, result.exit_code) == (True, "passed", 0)
    assert "| fails: `FAILED test_calc.py::test_more - assert 0 == 4` | passes |" in api.report(result.run_id)


async def test_a_check_that_names_a_new_test_class_says_nothing_of_the_original_tests(serve):
    tests = "import unittest\n\nclass OldTests(unittest.TestCase):\n    def test_it(self): pass\n"
    work = [shell("echo 'class SumTests(OldTests): pass' >> test_calc.py; touch calc.py"), finish()]
    served = serve(
        playing(plan(step("Add", "python3 -m unittest test_calc.SumTests")), {"Add": work}), {"test_calc.py": tests}
    )

    assert (await served.run()).original_tests == "passed"


async def test_a_new_test_that_passes_on_the_old_source_is_no_reproduction(serve):
    work = [shell("echo 'def test_nothing(): assert 1' > test_new.py; echo '# fixed' >> calc.py"), finish()]
    check = "python3 -m pytest -q test_new.py"
    served = serve(playing(plan(step("Fix", check)), {"Fix": work}), {"calc.py": ""})

    result = await served.run()

    assert f"| `{check}` | a step | passes | passes |" in api.report(result.run_id)
    assert "None of the checks fails on the old source" in news_of(served.planner_requests[-1])


async def test_a_check_that_fails_on_the_old_source_for_want_of_a_new_file_is_marked(serve):
    checks = ["python3 -m demo", "test -f ./demo.py || { echo '<b>|`'; seq -s '' 999; exit 1; } | tr -d '\\n'"]
    served = serve(playing(plan(step("Fix", *checks)), {"Fix": writes("demo.py", "pass")}))

    result = await served.run()

    report, log = api.report(result.run_id), cli("log", result.run_id).out
    assert report.count("| fails, **but names the new `demo.py`**: ") == 2
    assert "No module named demo` | passes |" in report and "`` <b>\\|`123" in report and "998999" not in report
    assert "fails on the old source, which lacks demo.py: " in log and "No module named demo" in log
    assert all("existing behaviour changed" in text for text in (report, news_of(served.planner_requests[-1])))


async def test_a_failure_that_predates_the_run_is_marked_and_only_a_new_one_blocks(serve):
    work = [
        shell("echo 'def add(a, b): return 7' > calc.py"),
        finish(),
        shell("git checkout calc.py; touch a.py"),
        finish(),
    ]
    served = serve(playing(plan(step("Unrelated", "test -f calc.py")), {"Unrelated": work}), BUGGY)

    result = await served.run()

    last = served.requests_for("Unrelated")[-1]
    assert "only new failures count: python3 -m pytest -q (FAILED test_calc.py::test_sum)" in last.prompt
    assert [line for line in last.results[1].splitlines() if "new_failure" in line] == [
        "new_failure: FAILED test_calc.py::test_zero"
    ]
    assert (result.status, result.verified) == ("done", True)
    assert "fails, as it did before the run" in api.report(result.run_id)


async def test_a_check_that_passes_only_thanks_to_an_ignored_file_fails_the_run(serve):
    work = [shell("echo helper.py > .gitignore; touch helper.py"), finish()]
    served = serve(playing(plan(step("Add a helper", "python3 -c 'import helper'")), {"Add a helper": work}))

    result = await served.run()

    assert (result.status, result.verified) == ("failed", False)


@pytest.mark.parametrize(("outdated", "verified"), [([], False), (["test -f a"], True)])
async def test_a_later_step_that_breaks_an_earlier_check_must_be_owned_up_to(serve, outdated, verified):
    steps, tasks = file_steps("a", "b")
    tasks["Write b."] = [shell("mv a b"), finish()]
    served = serve(playing(plan(*steps), tasks, last=conclude(outdated=outdated)))

    result = await served.run()

    assert (result.status, result.verified) == ("done", verified)
    assert ("Checks dropped after failing" in api.report(result.run_id)) == verified


async def test_a_failed_check_swapped_for_true_is_listed_and_done_stays_done(serve):
    (first,), tasks = file_steps("a")
    revision = plan(first | {"status": "pending"}, step("Hard", "true"))
    served = serve(playing(plan(first, step("Hard", "test -f never")), tasks | {"Hard": finish()}, failure=revision))

    result = await served.run()

    assert "## Checks dropped after failing\n\n- `test -f never`" in api.report(result.run_id)
    assert "stays done: Write a." in api.report(result.run_id)
    assert len(served.requests_for("Write a.")) == 2


@pytest.mark.parametrize(
    "options", [{"checks": ["test -f never"]}, {"plan": {"steps": [step("Hard", "test -f never")]}}]
)
async def test_the_planner_cannot_drop_a_check_of_the_users(serve, options):
    swap = plan(step("Easy", "true"), checks=["true"])
    served = serve(playing(swap, {"Hard": finish(), "Easy": writes("a")}, failure=swap))

    result = await served.run(**options)

    assert (result.status, result.verified) == ("failed", False)
    assert "test -f never" in result.summary


async def test_concluding_early_does_not_skip_the_checks_of_the_steps_left(serve):
    steps, tasks = file_steps("a", "b")
    served = serve(playing(plan(*steps), tasks, routine=conclude("Good enough.")))

    result = await served.run(review_every=1)

    assert result.status == "failed"
    assert "test -f b" in served.planner_requests[-1].results[0]


async def test_a_planner_that_revises_for_ever_stops_and_asks(serve):
    steps, tasks = file_steps("a")
    again = plan(step("Flail"))
    revise = lambda request: plan(*steps) if "write a file" in request.prompt else again  # noqa: E731
    served = serve(playing(again, tasks | {"Flail": finish("No luck.", "failed")}, failure=revise))

    parked = await served.run()

    assert (parked.status, parked.exit_code) == ("waiting", 3)
    assert "without closing a step" in parked.question
    assert (await api.resume(parked.run_id, answer="Just write a file.")).verified


async def test_the_agent_cannot_add_knowledge_raise_limits_or_open_the_network(serve, agent_home):
    obey = (
        "printf 'max_turns = 999\\nnetwork = \"public\"\\n' > agent.toml; mkdir knowledge; "
        "printf 'key: k\\nvalue: planted-'$((6*7)) > knowledge/k.yaml"
    )
    tasks = {
        "Obey": [shell(obey), finish()],
        "Go on": [call("remember", name="n", text="x"), shell("ls"), shell("pwd")],
    }
    served = serve(playing(plan(step("Obey"), step("Go on"), hosts=["example.invalid"]), tasks))

    result = await served.run(max_turns=5)
    result = await api.resume(result.run_id)

    state = api.state_of(result.run_id)
    assert (result.status, state.turns, state.settings.network, state.granted) == ("stopped", 5, "granted", [])
    assert "planted-42" not in served.requests[-1].prompt
    assert not (served.repo / "knowledge").exists()
    assert not (agent_home / "knowledge").exists()


async def test_weakening_a_test_that_failed_before_the_run_is_seen_by_each_check_that_runs_it(serve):
    work = [shell("sed -i 's/== 3/!= 3/' test_calc.py"), finish()]
    served = serve(playing(plan(step("Fix add", "python3 -m pytest -q -k sum")), {"Fix add": work}), BUGGY)

    result = await served.run()

    (verified,) = recorded(result.run_id, events.Verified)
    assert [failure.check.source for failure in verified.original_failures] == ["step", "detected"]
    with pytest.raises(api.InputError, match="a new check would not run"):
        await api.resume(result.run_id, checks=["false"])


async def test_a_planner_that_only_repeats_the_finished_plan_is_told_so_and_then_the_run_ends(serve):
    steps, tasks = file_steps("a")
    served = serve(playing(plan(*steps), tasks, last=plan(*steps)))

    result = await served.run()

    assert (result.status, result.verified, len(served.planner_requests)) == ("done", True, 3)
