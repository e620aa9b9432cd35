import uuid
from dataclasses import dataclass
from pathlib import Path

import pytest

from agent.records import Baseline
from agent.workspace import Origin, UserRepo, Workspace
from tests.support.sandboxes import sandbox


@pytest.fixture(autouse=True)
def no_developer_config(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path_factory.getbasetemp() / "no-gitconfig"))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")


@pytest.fixture
def origin(agent_home):
    return Origin(agent_home / "origin.git")


@pytest.fixture
def take(origin):
    async def take(folder, *include):
        return await origin.take_baseline(await UserRepo.open(folder), include)

    return take


@pytest.fixture(scope="session")
async def box():
    async with sandbox() as opened:
        yield opened


@dataclass
class Agent:
    """A workspace, and a model at work in it."""

    workspace: Workspace
    repo: UserRepo
    baseline: Baseline
    head: str

    async def attempt(self, command):
        done = await self.workspace.sandbox.call(["bash", "-ec", f"exec 2>&1; {command}"], cwd=self.workspace.folder)
        return done.exit_code, done.stdout.decode(errors="backslashreplace").strip()

    async def sh(self, command):
        exit_code, output = await self.attempt(command)
        assert exit_code == 0, output
        return output

    async def step(self, command):
        await self.sh(command)
        checkpoint = await self.workspace.checkpoint(self.head, "A step")
        self.head = checkpoint.commit
        return checkpoint

    async def apply(self):
        return await self.workspace.origin.apply(self.repo, self.baseline.commit, self.head)

    async def deliver(self, branch="agent/run", **options):
        return await self.workspace.origin.deliver(self.repo, self.head, branch, **options)


@pytest.fixture
def start(box, origin):
    """Starts an agent in a folder of its own, in the shared sandbox unless given another."""

    async def start(path: Path, *, secrets=None, inside=None, **options):
        repo, run_id = await UserRepo.open(path), uuid.uuid4().hex[:8]
        baseline = await origin.take_baseline(repo, [])
        options.setdefault("folder", None if inside else f"{box.state_dir}/a folder {run_id}")
        workspace = Workspace(inside or box, origin, run_id, secrets or {}, **options)
        await workspace.connect()
        await workspace.restore(baseline.commit)
        return Agent(workspace, repo, baseline, baseline.commit)

    return start
