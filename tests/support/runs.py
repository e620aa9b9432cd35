"""Whole runs for tests: a policy that plays both roles, and the product driven from Python or as a process."""

import asyncio
import json
import multiprocessing
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import agent
from agent import api
from agent.sandbox import discard_sandbox, kept_sandboxes
from agent.store import open_store
from tests.support.repos import git
from tests.support.wires import Chat, call


def step(goal, *checks, **more):
    return {"goal": goal, "success": "It is so.", "checks": list(checks), **more}


def plan(*steps, **more):
    return call("submit_plan", steps=list(steps), **more)


def shell(command, **more):
    return call("shell", command=command, **more)


def finish(summary="Did it.", status="done", **more):
    return call("finish_step", status=status, summary=summary, **more)


def conclude(summary="All done.", status="done", **more):
    return call("conclude", status=status, summary=summary, **more)


def is_planner(request):
    return "submit_plan" in request.tools


def task_of(request):
    """The end of the executor's prompt, which holds its current step."""
    return request.turns[0].text.rpartition("# Your task")[2]


def news_of(request):
    """The end of the planner's prompt, which says why it is called."""
    return request.turns[0].text.rpartition("# Now")[2]


def playing(first, tasks, *, failure=None, message=None, routine=None, last=None):
    """A policy that answers from each request alone, so that it is right across kills and resumes.

    `tasks` maps words of a step's goal, or of a question, to the executor's part; the others are the planner's.
    A part is a reply, a function of the request, or a list of those, one a turn, whose last one repeats.
    An interrupted command is sent again.
    """

    def play(part, request):
        if isinstance(part, list):
            turn = len(request.replies) - sum("interrupted:" in result for result in request.results)
            part = part[min(turn, len(part) - 1)]
        return part(request) if callable(part) else part

    def policy(request):
        if not is_planner(request):
            return play(next(part for words, part in tasks.items() if words in task_of(request)), request)
        news = news_of(request)
        if "no plan yet" in news:
            return play(first, request)
        if re.match(r"\s*Step \S+ failed", news):
            return play(failure or conclude("It cannot be done.", "failed"), request)
        if "something new" in news:
            return play(message or call("proceed"), request)
        return play(
            (routine or call("proceed")) if re.search("Routine review|need changing", news) else (last or conclude()),
            request,
        )

    return policy


def writes(name, text="x"):
    """A step's goal and its executor's part, for a step that writes one file."""
    return [shell(f"echo {text} > {name}"), finish(f"Wrote {name}.")]


def file_steps(*names):
    """The steps, and the executor's parts, of a plan that writes these files."""
    steps = [step(f"Write {name}.", f"test -f {name}") for name in names]
    return steps, {f"Write {name}.": writes(name) for name in names}


@dataclass
class Served:
    """A repo and a stand-in model, ready for `agent.run` or the command."""

    repo: Path
    server: Chat

    @property
    def options(self):
        return {"model": self.server.model, "api_base": self.server.url, "sandbox": "docker"}

    @property
    def flags(self):
        return ["--model", self.server.model, "--api-base", self.server.url, "--sandbox", "docker"]

    @property
    def requests(self):
        return self.server.requests

    @property
    def planner_requests(self):
        return [request for request in self.requests if is_planner(request)]

    def requests_for(self, words):
        return [request for request in self.requests if not is_planner(request) and words in task_of(request)]

    async def run(self, ticket="Do the work.", **options):
        return await agent.run(ticket, repo=self.repo, **{"yes": True, **self.options, **options})

    def start(self, *flags, ticket="Do the work.", **how):
        """`agent run` in a process of its own."""
        return Command("run", "-", "--json", *self.flags, *flags, cwd=self.repo, stdin=ticket, **how)

    def read(self, result, path):
        return git(self.repo, "show", f"{result.branch}:{path}")

    def files(self, result):
        return git(self.repo, "ls-tree", "-r", "--name-only", result.branch).splitlines()


@contextmanager
def serving(repo, policy, wire=Chat):
    with wire(policy) as server:
        yield Served(repo, server)
    assert server.refusals == []


async def discard_leftovers():
    """The sandboxes that this test's parked runs have kept."""
    for name in await kept_sandboxes():
        await discard_sandbox(name)


def only_run():
    (row,) = open_store().runs()
    return row.id


def recorded(run_id, kind):
    return [event for event in open_store().events(api.status(run_id).run_id) if isinstance(event, kind)]


async def until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        await asyncio.sleep(0.02)
    return value


# Each command is a real process that can be killed, forked from one that has already paid for the imports.
_forks = multiprocessing.get_context("forkserver")
_forks.set_forkserver_preload(["tests.support.preloaded"])


class Command:
    """`agent ARGS` as a process. `wait` gives it back with `code`, `out` and `err`."""

    def __init__(self, *args, cwd=None, stdin="", env=None):
        self._folder = tempfile.TemporaryDirectory()
        Path(self._folder.name, "0").write_bytes(stdin if isinstance(stdin, bytes) else stdin.encode())
        arguments = ([*map(str, args)], str(cwd or self._folder.name), os.environ | (env or {}), self._folder.name)
        self._process = _forks.Process(target=_main, args=arguments, daemon=True)
        self._process.start()

    def signal(self, number=signal.SIGKILL):
        if self.alive:
            with suppress(ProcessLookupError):
                os.kill(self._process.pid, number)
        return self

    @property
    def alive(self):
        return self._process.is_alive()

    def wait(self):
        self._process.join(240)
        assert not self.signal().alive, "the command hung"
        self.code = self._process.exitcode
        self.out, self.err = (_read(Path(self._folder.name, name)) for name in "12")
        self._folder.cleanup()
        assert "Traceback" not in self.err, self.err
        return self

    @property
    def json(self):
        return json.loads(self.out)


def cli(*args, **how):
    return Command(*args, **how).wait()


def installed(*args, **how):
    """The real program, from a cold start."""
    return subprocess.run(
        [sys.executable, "-P", "-m", "agent", *args], capture_output=True, text=True, check=False, **how
    )


def _read(path):
    return path.read_text(errors="replace") if path.exists() else ""


def _main(args, cwd, env, folder):
    from agent.cli import main

    os.environ.clear()
    os.environ.update(env)
    os.chdir(cwd)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for number, flags in ((0, os.O_RDONLY), (1, os.O_WRONLY | os.O_CREAT), (2, os.O_WRONLY | os.O_CREAT)):
        os.dup2(os.open(f"{folder}/{number}", flags), number)
    sys.stdin = os.fdopen(0)
    main(args, prog_name="agent")
