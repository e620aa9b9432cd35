"""A script behaves in the sandbox as it would under `python`."""

import asyncio

import pytest

from agent import api
from agent.workflow.branches import looks_at_branches
from agent.workflow.shared import names_file
from tests.support.workflows import obedient, run_script

SCRIPT = """\
import asyncio, sys
from pathlib import Path
import sibling

sys.stdout.reconfigure(line_buffering=True)
never_closed = open("notes", "w")

async def broken():
    {}["missing"]

async def main():
    await register_workflow({"name": "habits"})
    print((Path(__file__).parent / "items").read_text(), sibling.NAME)
    never_closed.write("kept")
    await agent("Look.", mode="lite", label=Path("a/b"))
    slow = asyncio.create_task(agent("$ sleep 60", mode="lite"))
    await agent("Look again.", mode="lite")
    slow.cancel()
    async with asyncio.TaskGroup() as group:
        group.create_task(broken())

asyncio.run(main())
"""
TWO_LOOPS = """\
import asyncio

async def race():
    await register_workflow({})
    await asyncio.wait([asyncio.create_task(agent(p, mode="lite")) for p in "ab"], return_when="HOW_MANY_COMPLETED")

asyncio.run(race())
log(asyncio.run(agent("c", mode="lite"))["summary"])
"""


async def test_a_script_finds_its_neighbours_keeps_its_files_and_is_told_where_a_task_failed(serve):
    served = serve(obedient, {"flows/flow.py": SCRIPT, "flows/items": "one", "flows/sibling.py": "NAME = 'two'"})

    result = await api.run_workflow(served.repo / "flows/flow.py", repo=served.repo, yes=True, **served.options)

    assert result.log == ["one two"]
    assert 'File "flow.py", line 9, in broken' in result.summary
    assert "asyncio/" not in result.summary
    assert served.read(result, "notes") == "kept"
    assert result.children == {"done": 2, "stopped": 1}
    assert api.calls_of(result.run_id)[0].name == "a/b"


async def test_a_result_for_a_loop_that_has_closed_holds_up_no_later_one(serve, tmp_path):
    served, path = serve(obedient), tmp_path / "flow.py"
    path.write_text(TWO_LOOPS.replace("HOW_MANY", "ALL"))
    first = await api.run_workflow(path, repo=served.repo, yes=True, **served.options)
    path.write_text(TWO_LOOPS.replace("HOW_MANY", "FIRST"))

    assert (await asyncio.wait_for(api.resume(first.run_id), 120)).log == ["c"]


@pytest.mark.parametrize(
    ("command", "looks"),
    [
        ("git branch -r", True),
        ("git log --oneline --all", True),
        ("git merge origin/$name", True),
        ("git for-each-ref", True),
        ("git add --all", False),
        ("git log origin/fix/mine..HEAD", False),
        ("git log -1 && cargo test --all", False),
        ("git diff origin/main...HEAD", False),
    ],
)
def test_only_a_look_at_other_branches_ties_a_call_to_them(command, looks):
    assert looks_at_branches(command, known={"fix/mine"}) == looks


def test_a_command_names_a_file_only_by_its_whole_name():
    assert names_file("echo 1 > ./out/a.txt", "a.txt")
    assert not names_file("echo 1 > data.txt; cat a.txt.bak", "a.txt")


@pytest.mark.parametrize(("python3", "logged"), [('VIA=path exec /usr/bin/python3 "$@"', "path"), ("exit 1", "guest")])
async def test_a_script_runs_on_the_sandboxs_python3_if_that_can_run_it(serve, python3, logged):
    served = serve(obedient, {"python3": f"#!/bin/sh\n{python3}\n"})

    result = await run_script(
        served, "import os; log(os.getenv('VIA', 'guest'))", setup=["install python3 /usr/local/bin"]
    )

    assert (result.status, result.log) == ("done", [logged])


async def test_a_script_that_is_too_new_for_the_sandbox_is_told_its_python(serve):
    result = await run_script(serve(obedient), "log([*pair for pair in [(1, 2)]])")

    assert result.status == "failed"
    assert "on Python 3.11" in result.summary
