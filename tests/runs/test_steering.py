"""A person in control: approval, edits, questions, messages, stops, rewinds and limits."""

import asyncio
import threading

import pytest

from agent import api, events
from agent.errors import InputError, RunBusy
from agent.records import Checkpoint
from agent.runner.ownership import owning
from agent.runner.requests import accept_posted
from agent.runner.state import RunState
from agent.store import open_store
from tests.support.repos import commit_files, git, write_files
from tests.support.runs import (
    conclude,
    file_steps,
    finish,
    only_run,
    plan,
    playing,
    recorded,
    shell,
    step,
    until,
    writes,
)
from tests.support.wires import call


class Gate:
    """A reply that the stand-in holds back until the test has acted."""

    def __init__(self, reply):
        self.reply, self.reached, self.opened = reply, threading.Event(), threading.Event()

    def __call__(self, _request):
        self.reached.set()
        assert self.opened.wait(120)
        return self.reply

    async def holding(self, run):
        task = asyncio.create_task(run)
        await until(lambda: self.reached.is_set() or (task.done() and task.result()))
        return task


class Person:
    def __init__(self, *verdicts, answer=None):
        self.verdicts, self.text, self.questions = list(verdicts), answer, []

    async def review(self, _state):
        return self.verdicts.pop(0)

    async def answer(self, question):
        self.questions.append(question.question)
        return self.text


def goals(run_id):
    return [step.goal for step in api.state_of(run_id).plan.steps]


async def test_with_nobody_there_the_plan_is_saved_and_can_be_edited_before_approval(serve):
    (first, second), tasks = file_steps("a", "b")
    served = serve(playing(plan(first), tasks))

    parked = await served.run(yes=False)
    assert (parked.status, parked.exit_code, len(served.requests)) == ("waiting", 3, 1)
    assert (await api.resume(parked.run_id)).status == "waiting"
    await api.set_plan(parked.run_id, {"steps": [second]})
    result = await api.resume(parked.run_id, yes=True)

    assert served.files(result) == ["README.md", "b"]


async def test_at_approval_a_person_can_ask_for_changes_and_take_in_untracked_files(serve):
    (first, _), tasks = file_steps("a", "b")
    tasks["Copy"] = [shell("cp notes.txt copy"), finish()]
    served = serve(playing(plan(first), tasks, message=plan(step("Copy", "test -f copy"))))
    write_files(served.repo, {"notes.txt": "mine\n"})
    person = Person(events.Told(text="Copy my notes instead."), events.Approved(include=["notes.txt"]))

    result = await served.run(yes=False, attendant=api.Attendant(person))

    assert "Copy my notes instead." in served.planner_requests[1].prompt
    assert served.read(result, "copy") == "mine"
    assert "a" not in served.files(result)


async def test_an_edit_in_mid_run_takes_effect_at_the_next_step_and_the_planner_cannot_undo_it(serve):
    (a, b, c, d), tasks = file_steps(*"abcd")
    gate = Gate(shell("touch a"))
    tasks["Write a."] = [gate, finish()]
    served = serve(playing(plan(a, b, c), tasks, routine=[plan(b, c)]))
    running = await gate.holding(served.run(review_every=1))

    await api.set_plan(only_run(), {"steps": [a, d, c]})
    assert goals(only_run()) == ["Write a.", "Write d.", "Write c."]
    gate.opened.set()
    result = await running

    assert goals(result.run_id) == ["Write a.", "Write d.", "Write c."]
    assert served.files(result) == ["README.md", "a", "c", "d"]
    assert "would have undone your edit" in api.report(result.run_id)


async def test_a_message_reaches_the_running_step_and_then_the_planner_and_a_second_owner_is_refused(serve):
    steps, tasks = file_steps("a", "b")
    gate = Gate(shell("touch a"))
    tasks["Write a."] = [gate, finish()]
    served = serve(playing(plan(*steps), tasks))
    running = await gate.holding(served.run())

    assert (await api.tell(only_run(), "Use tabs.")).status == "running"
    with pytest.raises(RunBusy):
        await api.resume(only_run())
    gate.opened.set()
    await running

    assert "Use tabs." in served.requests_for("Write a.")[1].turns[-1].text
    assert "Use tabs." in served.planner_requests[1].prompt
    assert "Use tabs." in served.requests_for("Write b.")[0].prompt


async def test_a_message_continues_a_finished_run_on_its_branch_but_never_moves_the_users_commits(serve):
    (a, b, c), tasks = file_steps(*"abc")
    served = serve(playing(plan(a), tasks, message=lambda request: plan(c if "And c." in request.prompt else b)))
    first = await served.run()

    second = await api.tell(first.run_id, "And b.")

    assert (second.branch, second.verified) == (first.branch, True)
    assert served.files(second) == ["README.md", "a", "b"]
    assert all(words in served.requests_for("Write b.")[0].prompt for words in ("Wrote a.", "sandbox is new"))

    git(served.repo, "checkout", "-q", first.branch)
    mine = commit_files(served.repo, {"mine": ""})
    third = await api.tell(first.run_id, "And c.")

    assert git(served.repo, "rev-parse", first.branch) == mine
    assert served.files(third) == ["README.md", "a", "b", "c"]


@pytest.mark.parametrize("asker", ["planner", "executor"])
async def test_a_question_parks_the_run_until_it_is_answered(serve, asker):
    question = call("ask_user", question="Which colour?")
    first, work = [plan(step("Paint"))], writes("a")
    (first if asker == "planner" else work).insert(0, question)
    served = serve(playing(first, {"Paint": work}))

    parked = await served.run()
    assert (parked.status, parked.question, parked.exit_code) == ("waiting", "Which colour?", 3)
    asked = len(served.requests)
    assert (await api.resume(parked.run_id)).question == "Which colour?"
    result = await api.resume(parked.run_id, answer="Teal.")

    assert (result.status, result.question) == ("done", None)
    assert served.requests[asked].results == ["The user answers: Teal."]
    assert "Teal." in served.planner_requests[-1].prompt


async def test_a_person_who_is_there_answers_at_once_and_their_time_does_not_count(serve):
    class Slow(Person):
        async def answer(self, _question):
            await asyncio.sleep(0.5)
            return "Teal."

    served = serve(playing([call("ask_user", question="Which colour?"), conclude()], {}))

    result = await served.run(attendant=api.Attendant(Slow()))

    (asked,), (answered,) = recorded(result.run_id, events.Asked), recorded(result.run_id, events.Answered)
    assert (answered.at - asked.at) - (answered.elapsed - asked.elapsed) > 0.49


async def test_with_no_questions_the_guess_is_in_the_report(serve):
    first = [call("ask_user", question="Which colour?", guess="Teal"), plan(step("Paint"))]
    served = serve(playing(first, {"Paint": finish()}))

    result = await served.run(questions=False)

    assert result.status == "done"
    assert "Which colour? → Teal" in served.requests[-1].prompt
    assert "## Guesses to review\n\n- Which colour? → Teal" in api.report(result.run_id)


async def test_a_stop_cuts_a_command_short_delivers_finished_steps_and_can_be_resumed(serve):
    steps, tasks = file_steps("a", "b")
    tasks["Write b."] = lambda request: finish() if request.results else shell("touch b; sleep 600")
    served = serve(playing(plan(*steps), tasks))
    running = asyncio.create_task(served.run())
    await until(lambda: served.requests_for("Write b."))
    await asyncio.sleep(1)

    stopped = await api.stop(only_run())

    assert stopped == await running
    assert (stopped.status, stopped.exit_code, served.files(stopped)) == ("stopped", 3, ["README.md", "a"])
    result = await api.resume(stopped.run_id)
    assert served.files(result) == ["README.md", "a", "b"]
    assert "interrupted" in served.requests_for("Write b.")[-1].results[0]
    assert "background jobs and the browser have ended" in served.requests_for("Write b.")[-1].prompt


async def test_rewind_takes_files_plan_and_memory_back_and_keeps_the_abandoned_work(serve):
    (a, b, c), tasks = file_steps(*"abc")
    tasks["Write b."].insert(0, call("remember", name="later", text="Learnt in b."))
    served = serve(playing(plan(a, b), tasks))
    done = await served.run()

    with pytest.raises(InputError, match="Choose from: start, 1, 2"):
        await api.rewind(done.run_id, "9")
    rewound = await api.rewind(done.run_id, "1")

    assert (rewound.status, rewound.verified, served.files(rewound)) == ("stopped", False, ["README.md", "a"])
    assert git(served.repo, "show", f"{done.branch}-abandoned:b") == "x"
    assert [step.status for step in api.state_of(done.run_id).plan.steps] == ["done", "pending"]
    await api.set_plan(done.run_id, {"steps": [c]})
    result = await api.resume(done.run_id)
    assert (result.branch, served.files(result)) == (done.branch, ["README.md", "a", "c"])
    prompt = served.requests_for("Write c.")[0].prompt
    assert "Wrote a." in prompt
    assert "Wrote b." not in prompt
    assert "Learnt in b." not in prompt


async def test_limits_on_turns_and_cost_cover_both_roles_and_persist_over_resumes(serve):
    steps, tasks = file_steps("a", "b")
    served = serve(playing(plan(*steps), tasks))
    prices = {served.server.model: {"input": 100, "output": 100}}

    parked = await served.run(max_turns=3, prices=prices)
    assert (parked.status, len(served.requests), served.files(parked)) == ("stopped", 3, ["README.md", "a"])
    assert "--max-turns" in (await api.resume(parked.run_id)).summary
    poor = await api.resume(parked.run_id, max_turns=99, max_cost=parked.usage.cost_usd + 0.001)
    assert "--max-cost" in poor.summary
    assert len(served.requests) == 4

    assert (await api.resume(parked.run_id, max_cost=50)).verified
    assert len(served.requests) == 6


async def test_the_time_limit_cuts_a_long_command_short(serve):
    served = serve(playing(plan(step("Hang")), {"Hang": shell("sleep 600", timeout=900)}))

    result = await served.run(max_time="3s")

    assert result.status == "stopped"
    assert "--max-time" in result.summary


@pytest.mark.parametrize("moment", ["before the first step", "as the planner concludes"])
async def test_an_edit_made_while_checks_run_is_carried_out(serve, tmp_path, moment):
    (a, _, c), tasks = file_steps(*"abc")
    slow = f"touch {tmp_path}/began; until [ -f {tmp_path}/go ]; do sleep 0.02; done"
    early = moment == "before the first step"
    served = serve(playing(plan(a, step("Write b."), checks=[slow]), tasks, routine=conclude()))
    running = asyncio.create_task(served.run(sandbox="none", review_every=1, checks=[slow] * early))
    await until(lambda: (tmp_path / "began").exists() and api.state_of(only_run()).approved)

    await api.set_plan(only_run(), {"steps": [c]})
    (tmp_path / "go").touch()

    assert served.files(await running) == ["README.md", *["a"] * (not early), "c"]


async def test_an_edit_that_the_run_overtakes_is_refused_and_not_dropped(serve):
    run_id = (await serve(playing(plan(step("Old")), {})).run(sandbox="none", plan_only=True)).run_id
    with owning(open_store(), run_id, RunState) as (log, state):
        editing = asyncio.create_task(api.set_plan(run_id, {"steps": [step("New", id="1")]}))
        await until(lambda: log.store.inbox(run_id))
        log.record(events.StepClosed(step="1", summary="", checkpoint=Checkpoint(commit=state.head)))
        accept_posted(log, state, at_work=True)

        with pytest.raises(InputError, match=r"too late\. Step 1 is done"):
            await editing
