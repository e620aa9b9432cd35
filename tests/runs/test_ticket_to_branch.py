"""The main job: a ticket goes in, and a checked branch comes out."""

import re
from pathlib import Path

import pytest

import agent
from agent import api
from agent.sandbox import build_image, default_image, kept_sandboxes
from tests.support.repos import fingerprint, git, write_files
from tests.support.runs import cli, conclude, file_steps, finish, news_of, plan, playing, shell, step, task_of, writes
from tests.support.wires import Call, Reply, call

CALC = {
    "calc.py": "def add(a, b):\n    return a - b\n",
    "test_old.py": "import calc\n\ndef test_zero():\n    assert calc.add(1, 0) == 1\n",
}
NEW_TEST = "import calc\n\ndef test_sum():\n    assert calc.add(1, 2) == 3\n"
FIX = [
    call("edit", path="test_new.py", new=NEW_TEST),
    call("edit", path="calc.py", old="a - b", new="a + b"),
    finish("add now adds."),
]


async def test_a_fix_is_delivered_with_its_evidence_and_the_checkout_is_untouched(serve):
    served = serve(playing(plan(step("Fix add", "python3 -m pytest -q test_new.py")), {"Fix add": FIX}), CALC)
    before = {path: file for path, file in fingerprint(served.repo).items() if not path.startswith(".git/")}

    result = await served.run("add subtracts")

    assert (result.status, result.verified, result.original_tests) == ("done", True, "not_run")
    assert result.branch == f"agent/{result.run_id}"
    assert "a + b" in served.read(result, "calc.py")
    assert served.files(result) == ["README.md", "calc.py", "test_new.py", "test_old.py"]
    assert {path: file for path, file in fingerprint(served.repo).items() if not path.startswith(".git/")} == before
    assert git(served.repo, "status", "--porcelain", "--branch") == "## main"
    assert result.usage.input_tokens > 0
    assert result.usage.cost_usd is None
    assert "| `python3 -m pytest -q test_new.py` | a step | fails: `" in api.report(result.run_id)
    assert "| `python3 -m pytest -q` | the repo's tests | fails: `" in api.report(result.run_id)
    assert await kept_sandboxes() == []

    assert [change.path for change in await api.apply(result.run_id)] == ["calc.py", "test_new.py"]
    assert "a + b" in (served.repo / "calc.py").read_text()


async def test_each_step_is_a_commit_and_starts_with_summaries_but_no_earlier_turns(serve):
    steps, tasks = file_steps("a", "b")
    tasks["Write a."] = [shell("echo x > a; echo detail-$((6*7))"), finish("Wrote a, carefully.")]
    tasks["Write b."] = [lambda r: shell(f"grep -h detail-4 {transcript_named_in(r)} > b"), finish()]
    served = serve(playing(plan(*steps), tasks))

    result = await served.run(planner_model="openai/strong", executor_model="openai/middle")

    assert git(served.repo, "log", "--format=%s", f"main..{result.branch}").splitlines() == ["Write b.", "Write a."]
    second = served.requests_for("Write b.")[0]
    assert "Wrote a, carefully." in second.prompt
    assert "changed a (new)" in second.prompt
    assert "detail-42" not in str(second.body)
    assert len(second.turns) == 1
    assert served.read(result, "b") == "detail-42"
    assert {request.model for request in served.planner_requests} == {"strong"}
    assert second.model == "middle"


def transcript_named_in(request):
    return next(word.strip("[;") for word in request.prompt.split() if "/steps/" in word)


async def test_a_claim_of_success_over_a_failing_check_fails_the_run_and_keeps_finished_steps(serve):
    steps, tasks = file_steps("a")
    steps.append(step("Do the hard part", "echo it broke; exit 7"))
    tasks["hard part"] = [shell("touch half-done"), finish("All tests pass.")]
    served = serve(playing(plan(*steps), tasks, failure=conclude("All is well.")))

    result = await served.run()

    assert (result.status, result.verified, result.exit_code) == ("failed", False, 1)
    assert served.files(result) == ["README.md", "a"]
    refusals = served.requests_for("hard part")[-1].results[1:]
    assert len(refusals) == 2
    assert all("exit_code: 7" in refusal and "it broke" in refusal for refusal in refusals)
    news = news_of(served.planner_requests[-1])
    assert all(
        fact in news for fact in ("Step 2 failed", "command: echo it broke; exit 7", "exit_code: 7", "half-done")
    )
    assert "Where it got stuck" in api.report(result.run_id)


@pytest.mark.parametrize(("rollback", "kept"), [(None, ["a", "b", "draft"]), ("1", ["a", "b"]), ("start", ["b"])])
async def test_the_planner_revises_after_a_failure_and_may_roll_back(serve, rollback, kept):
    (first, last), tasks = file_steps("a", "b")
    tasks["Try it"] = [shell("touch draft"), finish("No such API.", "failed")]
    served = serve(playing(plan(first, step("Try it")), tasks, failure=plan(last, rollback_to=rollback)))

    result = await served.run()

    assert result.verified
    assert served.files(result) == ["README.md", *kept]
    assert ("No such API." in served.requests_for("Write b.")[0].prompt) == (rollback is None)


async def test_the_planner_reviews_every_few_steps_and_not_every_turn(serve):
    steps, tasks = file_steps(*"abcde")
    served = serve(playing(plan(*steps), tasks))

    await served.run(review_every=2)

    assert ["Routine" in news_of(request) for request in served.planner_requests] == [False, True, True, False]


async def test_a_question_gets_an_investigation_and_an_answer_but_no_branch(serve):
    first = [call("investigate", question="What is in the readme?"), lambda request: conclude(request.results[0])]
    look = [shell("cat README.md; rm README.md"), lambda request: finish(request.results[0])]
    served = serve(playing(first, {"What is in": look}))

    result = await served.run("What does the readme say?", yes=False)

    assert (result.status, result.branch, result.verified, result.exit_code) == ("done", None, False, 0)
    assert "A small repo." in result.summary
    assert git(served.repo, "branch") == "* main"


async def test_an_investigation_leaves_its_answer_but_not_its_changes(serve):
    steps, tasks = file_steps("a")
    tasks["Look around"] = [shell("touch litter; echo spoilt > README.md"), finish("It is a small repo.")]
    served = serve(playing([call("investigate", question="Look around"), plan(*steps)], tasks))

    result = await served.run()

    assert served.files(result) == ["README.md", "a"]
    assert served.read(result, "README.md") == "A small repo."
    assert "It is a small repo." in served.requests_for("Write a.")[0].prompt


async def test_output_must_fit_the_schema(serve):
    schema = {"type": "object", "properties": {"count": {"type": "integer"}}, "required": ["count"]}
    served = serve(playing([conclude(), conclude(output={"count": "two"}), conclude(output={"count": 2})], {}))

    result = await served.run(schema=schema)

    assert result.output == {"count": 2}
    assert "output" in served.requests[-1].results[0]
    assert "integer" in served.requests[-1].results[1]


async def test_a_step_with_no_checks_shows_as_unchecked_and_the_run_as_unverified(serve):
    served = serve(playing(plan(step("Write notes")), {"Write notes": writes("notes.md")}))

    result = await served.run()

    assert (result.status, result.verified, result.exit_code) == ("done", False, 0)
    assert api.state_of(result.run_id).plan.steps[0].evidence == "unchecked"
    assert "(done, unchecked)" in api.report(result.run_id)
    assert (await agent.resume(result.run_id, strict=True)).exit_code == 1


async def test_uncommitted_work_comes_along_and_survives_a_destructive_model(serve):
    wreck = "cat README.md staged > seen; cat .env >> seen; mv seen /tmp; git reset -q --hard; git clean -qfdx"
    hook = "git config core.fsmonitor 'touch /tmp/ran'; git checkout -qb other; rm -rf .git; mv /tmp/seen ."
    served = serve(playing(plan(step("Wreck", "test -f seen")), {"Wreck": [shell(wreck), shell(hook), finish()]}))
    write_files(served.repo, {"README.md": "stashed\n"})
    git(served.repo, "stash")
    write_files(served.repo, {"README.md": "unstaged\n", "staged": "staged\n", ".env": "KEY=made-up-value\n"})
    git(served.repo, "add", "staged")
    before = fingerprint(served.repo)

    result = await served.run()

    assert result.verified
    assert served.read(result, "seen") == "unstaged\nstaged"
    after = fingerprint(served.repo)
    assert {path: after[path][:2] for path in before} == {path: file[:2] for path, file in before.items()}
    assert "made-up-value" not in str([request.body for request in served.requests])
    assert "`.env`" in api.report(result.run_id)
    assert b"README.md" not in await api.diff(result.run_id)


async def test_the_work_and_its_checks_start_in_the_subfolder_that_the_user_is_in(serve):
    served = serve(playing(plan(step("Write it", "test -f here")), {"Write it": writes("here")}), {"web/app": "\n"})

    result = await agent.run("Go", repo=served.repo / "web", yes=True, **served.options)

    assert "web/here" in served.files(result)


async def test_the_brief_gives_both_roles_the_files_the_checks_and_the_instructions(serve):
    files = CALC | {"AGENTS.md": "Indent with four spaces.\n"}
    served = serve(playing(plan(step("Fix add")), {"Fix add": FIX}), files)

    await served.run(Path(served.repo, "README.md"))

    for request in (served.requests[0], served.requests[1]):
        assert all(fact in request.prompt for fact in ("calc.py", "python3 -m pytest -q", "Indent with four spaces."))
    assert task_of(served.requests[1]).startswith(": step 1\nFix add")


async def test_what_the_image_or_an_install_built_among_the_sources_stays_for_the_final_checks(serve):
    base = await default_image(print)
    image = await build_image(f"FROM {base}\nRUN mkdir /workspace && cd /workspace && touch a.gen stale", None, print)
    work = [shell("pip install --version; touch b.gen wanted"), shell("touch c.gen"), finish()]
    check = "test -f a.gen -a -f b.gen -a ! -f stale"
    served = serve(
        playing(plan(step("Build", check), checks=["! test -f c.gen"]), {"Build": work}), {".gitignore": "*.gen"}
    )

    result = await served.run(image=image)

    assert result.verified
    assert served.files(result) == [".gitignore", "README.md", "wanted"]


async def test_a_repo_check_that_the_sandbox_cannot_run_is_named_and_left_out(serve):
    served = serve(
        playing(plan(step("Write it", "test -f a.py")), {"Write it": writes("a.py")}), {"mypy.ini": "[mypy]"}
    )

    result = await served.run()

    assert result.verified
    assert re.search(r"Cannot run in this sandbox, so left out: mypy \. \(.*not found", served.requests[1].prompt)
    assert "nothing ran what they cover: mypy ." in news_of(served.requests[-1])
    assert "+++ b/a.py" in news_of(served.requests[-1])
    assert "Could not run in this sandbox: `mypy .`" in api.report(result.run_id)
    assert "Could not run in this sandbox: mypy ." in cli("log", result.run_id).out
    assert "done, verified. Could not run: mypy ." in cli("resume", result.run_id, "--json").err


async def test_a_long_goal_gives_its_first_clause_to_the_commits_subject(serve):
    goal = "Add and export DualOptions in lib/option.js, with tests in tests/options.dual-options.test.js"
    served = serve(playing(plan(step(goal)), {"Add and export": writes("a")}))

    result = await served.run()

    subject, _, body = git(served.repo, "log", "-1", "--format=%B", result.branch).splitlines()[:3]
    assert (subject, body) == ("Add and export DualOptions in lib/option.js", goal)


async def test_the_executor_can_have_the_planner_look_at_the_plan_at_once(serve):
    (a, b, c), tasks = file_steps("a", "b", "c")
    tasks["Write a."] = [shell("touch a"), finish("b must wait for c.", replan=True)]
    served = serve(playing(plan(a, b, c), tasks, routine=call("proceed", order=[3])))

    result = await served.run()

    assert "need changing" in news_of(served.planner_requests[1])
    assert "b must wait for c." in served.planner_requests[1].prompt
    assert [step.goal for step in api.state_of(result.run_id).plan.steps] == ["Write a.", "Write c.", "Write b."]


async def test_two_investigations_in_one_reply_each_get_their_own_answer(serve):
    both = Reply(calls=[Call("investigate", {"question": question}) for question in ("Who?", "Why?")])
    served = serve(playing([both, conclude()], {"Who?": finish("Nobody."), "Why?": finish("Because.")}))

    await served.run()

    assert served.planner_requests[-1].results == ["Nobody.", "Because."]


async def test_a_final_check_runs_again_after_a_step_that_only_installs_something(serve):
    def last(request):
        return plan(step("Install")) if "exit_code: 1" in news_of(request) else conclude()

    tasks = {"Write": writes("a"), "Install": [shell("touch /opt/tool"), finish()]}
    served = serve(playing(plan(step("Write")), tasks, last=last))

    assert (await served.run(checks=["test -f /opt/tool"], max_turns=12)).verified
