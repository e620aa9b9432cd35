"""`python -m benchmarks.temporal`: what more workers gain, and what Temporal and the git remote cost.

The server, the remote, the coordinator and the workers all run on this machine, as processes of their own.
Times are taken at the stand-in model, so they leave out the start-up of those processes.
"""

import os
import statistics
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from itertools import pairwise

import click
import psutil

from benchmarks.results import machine
from benchmarks.scratch import AGENT, KEPT, Failed, Scratch, scratch
from tests.support.runs import conclude, shell
from tests.support.wires import Chat
from tests.temporal.server import dev_server

TARGET = 3.2
SCRIPT = """\
import asyncio

async def main():
    await register_workflow({{"name": "fan-out"}})
    await pipeline(range({count}), lambda number: agent(f"Item {{number}}", mode="lite"))

asyncio.run(main())
"""


@dataclass
class Model:
    """Has each child run `commands` commands and then conclude. It notes when each child first asks."""

    wait: Callable[[], object] = lambda: None
    commands: int = 0
    starts: list[float] = field(default_factory=list)
    last_answer: float = 0

    def __call__(self, request):
        if not request.replies:
            self.starts.append(time.monotonic())
        self.wait()
        self.last_answer = time.monotonic()
        turn = len(request.replies)
        return shell(f"echo {turn} > file") if turn < self.commands else conclude()


@dataclass
class Cluster:
    place: Scratch
    address: str
    server: Chat
    stack: ExitStack
    workers: list[subprocess.Popen[bytes]] = field(default_factory=list)

    def add_workers(self, count: int, slots: int, queue: str) -> None:
        flags = [f"--temporal={self.address}", f"--concurrency={slots}", *self._model_flags]
        logs = {}
        for _ in range(count):
            path = self.place.folder / f"worker-{len(self.workers)}.log"
            with path.open("w") as log:
                worker = subprocess.Popen([AGENT, "worker", *flags], env=self._env(queue), stderr=log)
            self.stack.callback(self.stack.enter_context(worker).kill)
            self.workers.append(worker)
            logs[worker] = path
        for worker, path in logs.items():
            while "serves" not in path.read_text():
                if worker.poll() is not None:
                    raise Failed(f"A worker did not start: {path.read_text()}")
                time.sleep(0.1)

    @contextmanager
    def coordinating(self, model: Model, count: int, concurrency: int, queue: str | None) -> Iterator[psutil.Process]:
        """With no queue, the children run with the coordinator."""
        self.server.policy = model
        script = self.place.write("flow.py", SCRIPT.format(count=count))
        where = [f"--temporal={self.address}", f"--remote={self.place.folder / 'remote.git'}"] if queue else []
        command = [
            AGENT,
            "workflow",
            "run",
            script,
            "--yes",
            f"--concurrency={concurrency}",
            *self._model_flags,
            *where,
        ]
        with (self.place.folder / "coordinator.log").open("w+") as log:
            how = {"cwd": self.place.repo, "env": self._env(queue or ""), "stdout": log, "stderr": log}
            with subprocess.Popen(command, stdin=subprocess.DEVNULL, **how) as process:
                yield psutil.Process(process.pid)
            if process.returncode or len(model.starts) != count:
                log.seek(0)
                raise Failed(f"{len(model.starts)} children ran, and {count} should have:\n{log.read()[-2000:]}")

    def run(self, model: Model, count: int, concurrency: int, queue: str | None) -> Model:
        with self.coordinating(model, count, concurrency, queue):
            return model

    @property
    def _model_flags(self) -> list[str]:
        return [f"--model={self.server.model}", f"--api-base={self.server.url}", "--sandbox=docker"]

    def _env(self, queue: str) -> dict[str, str]:
        kept = {name: value for name, value in os.environ.items() if name.startswith(KEPT)}
        return kept | {
            "AGENT_HOME": str(self.place.home),
            "TEMPORAL_TASK_QUEUE": queue,
            "TEMPORAL_CONFIG_FILE": os.devnull,
        }


def throughput(cluster: Cluster, workers: int, each: int, rounds: int) -> float:
    """Children a second, with a model that takes a second. Twice as many calls are out as there are slots."""
    slots = workers * each
    model = cluster.run(Model(lambda: time.sleep(1)), slots * rounds, 2 * slots, "few")
    return slots * rounds / (model.last_answer - model.starts[0])


def seconds_a_child(cluster: Cluster, count: int, commands: int, queue: str | None) -> float:
    """From one child's first request to the next one's, one at a time, with a model that answers at once."""
    starts = cluster.run(Model(commands=commands), count, 1, queue).starts
    return statistics.median(later - earlier for earlier, later in pairwise(starts))


def cpu(process: psutil.Process) -> float:
    """With that of the git commands that it has run."""
    return sum(process.cpu_times()[:4])


def crowd(cluster: Cluster, count: int) -> dict[str, str]:
    """All children at work at once: they wait for the model, and then all end together."""
    release = threading.Event()
    model, worker = Model(release.wait), psutil.Process(cluster.workers[-1].pid)
    with cluster.coordinating(model, count, count, "many") as coordinator:
        try:
            while len(model.starts) < count and coordinator.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.1)
            time.sleep(5)  # for their first events to arrive
            before = cpu(coordinator), cpu(worker)
            time.sleep(5)
            waiting = cpu(coordinator), cpu(worker)
            memory, files = coordinator.memory_info().rss, coordinator.num_fds()
        finally:
            release.set()
        while coordinator.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.05)
        ending = cpu(coordinator) - waiting[0]
    return {
        f"Starting {count} children at once": f"{model.starts[-1] - model.starts[0]:.1f} s",
        "Coordinator while they wait for the model": (
            f"{(waiting[0] - before[0]) / 5:.0%} of a core, {memory / 1e6:.0f} MB, {files} open files"
        ),
        "Their worker meanwhile": f"{(waiting[1] - before[1]) / 5:.0%} of a core",
        "Coordinator's CPU to take in a child's news and its end": f"{ending / count * 1000:.0f} ms",
    }


@click.command()
@click.option("--quick", is_flag=True, help="Small sizes, to see that it works.")
@click.option("--slots", type=click.IntRange(1), default=1, show_default=True, help="Of each worker.")
def main(quick: bool, slots: int) -> None:
    rounds, lite, boxed, many = (2, 3, 2, 10) if quick else (12, 15, 5, 200)
    load, rows = os.getloadavg()[0], {}
    with scratch() as place, dev_server() as address, Chat(Model()) as server, ExitStack() as stack:
        place.run("git", "init", "--quiet", "--bare", place.folder / "remote.git")
        cluster = Cluster(place, address, server, stack)
        cluster.add_workers(1, slots, "few")
        for name, count, commands in (("no sandbox", lite, 0), ("Docker, a command and a commit", boxed, 1)):
            here, there = (seconds_a_child(cluster, count, commands, queue) for queue in (None, "few"))
            rows[f"Added to a child ({name})"] = f"{there - here:.2f} s ({there:.2f} s against {here:.2f} s)"
        one = throughput(cluster, 1, slots, rounds)
        cluster.add_workers(3, slots, "few")
        four = throughput(cluster, 4, slots, rounds)
        rows[f"One worker, `--concurrency {slots}`"] = f"{one:.2f} children a second"
        rows["Four such workers"] = f"{four:.2f} children a second, {four / one:.2f} times as many (target {TARGET})"
        cluster.add_workers(1, many, "many")
        rows |= crowd(cluster, many)
    click.echo("| Measure | Figure |\n|---|---|")
    click.echo("\n".join(f"| {name} | {figure} |" for name, figure in rows.items()))
    click.echo(f"\n{machine()}; load {load:.1f} at the start.")
    raise SystemExit(not quick and four / one < TARGET)


if __name__ == "__main__":
    main()
