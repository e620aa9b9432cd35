import os
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from tests.support.repos import git
from tests.support.runs import Command, Served, discard_leftovers
from tests.support.wires import Chat
from tests.support.workflows import obedient, run_script, script, ticket_of
from tests.temporal.server import dev_server


@dataclass
class Worker:
    """A process with a state folder and a model server of its own."""

    process: Command
    model: Chat
    home: Path

    @property
    def asked(self):
        return [ticket_of(request) for request in self.model.requests]


@dataclass
class Cluster:
    address: str
    remote: Path
    coordinator: Served
    stack: ExitStack
    workers: list = field(default_factory=list)

    def worker(self, policy=obedient, *flags, slots=2, sandbox="bubblewrap", env=None, home=None):
        model = self.stack.enter_context(Chat(policy))
        home = home or self.remote.parent / f"worker-{len(self.workers)}"
        own = ["--model", model.model, "--api-base", model.url, "--sandbox", sandbox, "--concurrency", slots]
        process = Command(
            "worker", "--temporal", self.address, *own, *flags, env={"AGENT_HOME": str(home), **(env or {})}
        )
        self.workers.append(Worker(process, model, home / "workers/1"))
        return self.workers[-1]

    async def run(self, body, **options):
        where = {"temporal": self.address, "remote": str(self.remote), "sandbox": "bubblewrap"}
        return await run_script(self.coordinator, body, **(where | options))

    def start(self, body, *flags):
        """The coordinator as a process of its own."""
        where = ["--temporal", self.address, "--remote", self.remote, "--sandbox", "bubblewrap"]
        path, served = script(self.remote.parent, body), self.coordinator
        return Command("workflow", "run", path, "--yes", "--json", *served.flags, *where, *flags, cwd=served.repo)

    @property
    def asked(self):
        return sorted(ticket for worker in self.workers for ticket in worker.asked)

    @property
    def refs(self):
        return git(self.remote, "for-each-ref", "--format=%(refname)").split()


@pytest.fixture(scope="session")
def address():
    with dev_server("--namespace", "other") as address:
        yield address


@pytest.fixture
async def cluster(address, serve, tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("TEMPORAL_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("TEMPORAL_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("TEMPORAL_TASK_QUEUE", tmp_path.name)
    git(tmp_path, "init", "--quiet", "--bare", "remote.git")
    with ExitStack() as stack:
        cluster = Cluster(address, tmp_path / "remote.git", serve(obedient), stack)
        yield cluster
        for worker in cluster.workers:
            worker.process.signal()
    for worker in cluster.workers:
        print(getattr(worker.process, "err", None) or worker.process.wait().err)  # shown if the test fails
        assert worker.model.refusals == []
        with monkeypatch.context() as there:
            there.setenv("AGENT_HOME", str(worker.home))
            await discard_leftovers()
