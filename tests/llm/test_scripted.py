import json

import pytest

from agent.errors import InputError, ModelError
from agent.events import Replied
from agent.records import Usage
from tests.llm.talk import Finish, Talk

SCRIPT = """
planner:
  - {tool: finish, arguments: {summary: planned}}
executor:
  - {tool: finish, arguments: {summary: first step}}
  - text: Both at once.
    calls:
      - {tool: shell, arguments: {command: 2027-01-02}}
      - {tool: shell, arguments: {command: b}}
  - {tool: finish, arguments: {summary: second step}}
"""


def scripted(tmp_path, text, name="script.yaml"):
    (tmp_path / name).write_bytes(text.encode())
    return Talk(model=f"script:{tmp_path / name}")


async def test_a_script_keeps_its_place_across_steps_and_resumes(tmp_path):
    talk = scripted(tmp_path, "\ufeff" + SCRIPT.replace("\n", "\r\n"))
    await (await talk.open({"earlier_replies": 1})).turn()
    assert await talk.finish(options={"earlier_replies": 1}) == Finish(summary="second step")
    assert [command for command, _ in talk.ran] == ["2027-01-02", "b"]
    assert talk.of(Replied)[0].text == "Both at once." and talk.of(Replied)[0].usage == Usage()


@pytest.mark.parametrize(("role", "summary"), [("planner", "planned"), ("investigator", "first step")])
async def test_each_role_reads_its_own_list(tmp_path, role, summary):
    talk = scripted(tmp_path, SCRIPT)
    talk.events[0] = talk.events[0].model_copy(update={"role": role})
    assert await talk.finish() == Finish(summary=summary)


async def test_a_script_that_runs_out_says_so(tmp_path):
    talk = scripted(tmp_path, json.dumps({"executor": [{"text": "Hi."}]}, indent="\t"), "script.json")
    with pytest.raises(ModelError, match="ran out: the executor needs reply 2"):
        await talk.finish()


@pytest.mark.parametrize(
    ("text", "message"),
    [("", "must hold the lists"), ("planner: [", "cannot be parsed"), ("executor: [{tol: x}]", "executor.0.tol")],
)
async def test_a_bad_script_is_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        await scripted(tmp_path, text).open()
