"""Many runs, long runs and a failing engine. LONGLEASH_STRESS=1 gives the full sizes."""

import asyncio
import itertools
import os
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from agent import api, events
from agent.sandbox import kept_sandboxes
from tests.support.runs import file_steps, finish, plan, playing, recorded, shell, step, until
from tests.support.wires import refuse

FULL = bool(os.environ.get("LONGLEASH_STRESS"))
RUNS, TURNS = (20, 5000) if FULL else (5, 100)
pytestmark = pytest.mark.timeout(3000 if FULL else 300)


def processes_of(home):
    """Those that carry this test's AGENT_HOME, apart from the ones that run the tests."""
    found = []
    for path in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            command = (path / "cmdline").read_bytes()
            if bytes(home) in (path / "environ").read_bytes() and b"multiprocessing" not in command:
                found.append(command)
    return found


async def test_many_runs_at_once_on_one_store_and_one_repo_leave_nothing_behind(serve, agent_home, tmp_path):
    steps, tasks = file_steps("a", "b")
    served, scratch = serve(playing(plan(*steps), tasks)), tmp_path / "scratch"
    scratch.mkdir()

    processes = [served.start("--yes", env={"TMPDIR": str(scratch)}) for _ in range(RUNS)]
    results = [process.wait().json for process in processes]

    assert [result["verified"] for result in results] == [True] * RUNS
    assert {result.branch for result in api.list_runs()} == {f"agent/{result['run_id']}" for result in results}
    assert all(served.files(result) == ["README.md", "a", "b"] for result in api.list_runs())
    assert (await kept_sandboxes(), processes_of(agent_home), list(scratch.iterdir())) == ([], [], [])


async def test_a_long_run_outlasts_a_provider_that_fails_one_call_in_five(serve):
    steps = [step(f"Part {number}.") for number in range(TURNS // 20)]
    work = [shell(f"echo {turn} >> log") for turn in range(19)] + [finish()]
    model, calls = playing(plan(*steps), {"Part": work}), itertools.count(1)
    faults = itertools.cycle([429, 500, 503])
    served = serve(lambda r: model(r) if next(calls) % 5 else refuse(next(faults), "Busy", {"Retry-After": "0"}))

    result = await served.run(max_turns=2 * TURNS)

    assert result.status == "done"
    assert served.read(result, "log").split() == [str(turn) for turn in range(19)] * len(steps)
    assert [retry.wait for retry in recorded(result.run_id, events.ModelRetried)] == [0] * (len(served.requests) // 5)


class EngineSocket:
    """A socket in front of the real engine that can go away, which is all that a client sees of a restart."""

    def __init__(self, path):
        context = ["docker", "context", "inspect", "--format", "{{.Endpoints.docker.Host}}"]
        self.path, self.writers, self.fails_at = path, [], None
        self.engine = subprocess.check_output(context, text=True).strip().removeprefix("unix://")

    async def start(self):
        self.server = await asyncio.start_unix_server(self._relay, self.path)

    def stop(self):
        self.server.close()
        self.cut_connections()

    def cut_connections(self):
        for writer in self.writers:
            writer.transport.abort()

    async def _relay(self, reader, writer):
        async def pump(source, sink):
            with suppress(ConnectionError):
                while data := await source.read(65536):
                    if self.fails_at and self.fails_at in data:
                        self.fails_at = None
                        self.stop()
                        break
                    sink.write(data)
            sink.close()

        engine_reader, engine_writer = await asyncio.open_unix_connection(self.engine)
        self.writers += [writer, engine_writer]
        await asyncio.gather(pump(reader, engine_writer), pump(engine_reader, writer))


async def test_a_run_waits_for_an_engine_that_goes_away_in_mid_command(serve, tmp_path_factory):
    steps, tasks = file_steps("a", "b")
    tasks["Write b."] = lambda request: [shell("touch b"), shell("sleep 600"), finish()][len(request.replies)]
    served, socket = serve(playing(plan(*steps), tasks)), EngineSocket(tmp_path_factory.mktemp("e") / "s")
    await socket.start()
    process = served.start("--yes", env={"DOCKER_HOST": f"unix://{socket.path}"})
    await until(lambda: len(served.requests_for("Write b.")) == 2)
    await asyncio.sleep(1)

    # As a real engine does, it ends its containers first, and still answers for a moment.
    socket.fails_at = b"/attach"
    socket.cut_connections()
    await until(lambda: not socket.path.exists())
    await asyncio.sleep(1)
    await socket.start()
    await until(lambda: not process.alive)
    socket.stop()

    assert process.wait().json["verified"], process.err
    last = served.requests_for("Write b.")[-1]
    assert "interrupted" in last.results[-1]
    assert "sandbox was restarted" in last.prompt
