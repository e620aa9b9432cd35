"""What an earlier version stored opens whole, and its parked work can be finished.

Each archive holds an AGENT_HOME and the repo that its runs worked on, as they lay under /example.
Never make one again: add another when the format changes.
"""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from agent import api
from agent.api.knowledge import Knowledge
from tests.support.repos import git

ARCHIVES = sorted((Path(__file__).parents[1] / "fixtures").glob("store-*.tar.xz"))


@pytest.fixture(params=ARCHIVES, ids=lambda path: path.name)
def example(request, tmp_path, monkeypatch):
    shutil.unpack_archive(request.param, tmp_path)
    with closing(sqlite3.connect(tmp_path / "home/store.db")) as db, db:
        for table, column in (("events", "data"), ("runs", "repo"), ("runs", "result")):
            db.execute(f"UPDATE {table} SET {column} = replace({column}, '/example/', ?)", [f"{tmp_path}/"])
    monkeypatch.setenv("AGENT_HOME", str(tmp_path / "home"))
    return tmp_path


async def test_it_opens_whole_and_goes_on(example):
    workflow, parked, done = api.list_runs()

    assert (done.status, done.verified, parked.status, workflow.children) == ("done", True, "stopped", {"done": 1})
    assert "| `python3 -m unittest test_compound` | a step | fails | passes |" in api.report(done.run_id)
    assert b"+class CompoundTest" in await api.diff(done.run_id)
    assert [step.status for step in api.state_of(parked.run_id).plan.steps] == ["running"]
    assert (await Knowledge.of(example / "repo")).load().find("style").value == "Keep it short."

    replayed = await api.resume(workflow.run_id)
    assert (replayed.replayed, replayed.log, replayed.turns) == (1, ["Hello."], 1)
    finished = await api.resume(parked.run_id, max_turns=99)
    assert finished.verified
    assert "fullmatch" in git(example / "repo", "show", f"{finished.branch}:durations.py")
