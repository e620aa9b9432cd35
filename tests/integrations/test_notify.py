import json

import pytest

from agent import api, events
from agent.integrations import notify
from agent.runner.result import RunResult
from tests.support.runs import conclude, finish, plan, playing, step, until
from tests.support.wires import call
from tests.support.workflows import obedient, run_script, ticket_of

ASKING = playing(plan(step("Paint it.")), {"Paint it.": [call("ask_user", question="Which colour?"), finish()]})


@pytest.fixture
def told(configure, tmp_path):
    (log := tmp_path / "told.jsonl").touch()
    configure(f"notify = 'cat >> {log}; echo oops >&2; exit 7'")
    return lambda: [json.loads(line) for line in log.read_text().splitlines()]


async def test_it_hears_when_a_run_waits_and_when_it_ends_in_the_background(serve, told):
    waiting = serve(ASKING).start("--yes").wait()
    assert told() == [waiting.json] and waiting.json["question"] == "Which colour?"
    assert waiting.code == 3 and "`notify` command exited 7. oops" in waiting.err

    run = waiting.json["run_id"]
    await api.resume(run, answer="Red.", detach=True)
    await until(lambda: told()[1:])
    await api.resume(run)

    assert [result["status"] for result in told()] == ["waiting", "done"]


async def test_it_calls_the_person_back_to_their_terminal(serve, told):
    class Person:
        async def review(self, _state):
            await until(told)
            return events.Approved()

        async def answer(self, _question):
            await until(lambda: told()[1:])
            return "Red."

    await serve(ASKING).run(yes=False, attendant=api.Attendant(Person()))

    heard = [(result["status"], result["question"]) for result in told()]
    assert heard == [("waiting", None), ("waiting", "Which colour?"), ("done", None)]


async def test_a_workflow_is_announced_and_not_each_child(serve, told):
    def policy(request):
        if "Ask" not in ticket_of(request):
            return obedient(request)
        return conclude() if request.results else call("ask_user", question="Which colour?")

    result = await run_script(serve(policy), 'await pipeline(["Ask", "One", "Two"], lite)')
    await api.resume(result.run_id, answer="Red.")

    assert [(one["run_id"], one["status"]) for one in told()] == [(result.run_id, "waiting"), (result.run_id, "done")]
    assert told()[-1]["children"] == {"done": 3}


async def test_a_command_that_hangs_is_ended(monkeypatch):
    monkeypatch.setattr(notify, "PATIENCE_SECONDS", 0.1)
    complaints = []
    notifier = notify.Notifier("sleep 600", complaints.append)

    notifier.send(RunResult(run_id="1", status="done", summary="unread " * 100_000))
    await notifier.finish()

    assert complaints == ["Your `notify` command took over 0.1 s, and was ended."]
