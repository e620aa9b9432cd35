import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from agent import InputError, api
from agent.config import Settings
from agent.integrations.mcp_tools import Arguments, Toolbox
from tests.support.repos import write_files
from tests.support.runs import finish, only_run, plan, playing, step, until
from tests.support.wires import call

SERVER = Path(__file__).with_name("mcp_server.py")
TRACKER = f"[mcp.tracker]\ncommand = '{sys.executable}'\nargs = ['{SERVER}']\n"
SECRET = "hunter2-hunter2"


def using(*calls):
    return playing(plan(step("Look it up.")), {"Look it up.": [*calls, finish()]})


async def test_a_servers_tools_are_the_executors_and_its_faults_are_results(serve, configure, monkeypatch, agent_home):
    def dump(request):
        return call(next(name for name in request.tools if "dump_all" in name))

    monkeypatch.setenv("TRACKER_PASS", SECRET)
    monkeypatch.setenv("TRACKER_OTHER", "not named")
    configure(
        f"{TRACKER}secrets = ['TRACKER_PASS']\n[mcp.gone]\ncommand = 'false'\nenabled = true\n[mcp.off]\ncommand = 'x'"
    )
    add = call("tracker__add", a=2, b=3)
    served = serve(using(add, call("tracker__add", a="two"), dump, call("tracker__fail"), call("tracker__die"), add))

    result = await served.run(use_mcp=["tracker"])

    added, wrong, dumped, failed, died, again = served.requests_for("Look it up.")[-1].results
    assert (result.status, added, again) == ("done", "5", "5")
    assert "Bad arguments" in wrong and failed.startswith("error:") and died.startswith("unavailable:")
    assert "TRACKER_PASS=[secret:TRACKER_PASS]" in dumped and "not named" not in dumped and len(dumped) < 10_500
    assert not any("tracker__add" in request.tools for request in served.planner_requests)
    (notice,) = [text for text in api.state_of(result.run_id).notices if "MCP" in text]
    assert "without the MCP server gone" in notice
    assert not any(SECRET.encode() in path.read_bytes() for path in agent_home.rglob("*") if path.is_file())


async def test_a_call_that_was_cut_off_is_not_made_again(serve, configure, tmp_path):
    trace = tmp_path / "calls"
    configure(f"{TRACKER}enabled = true\ntools = ['stall']")
    served = serve(using(call("tracker__stall", trace=str(trace)), finish()))
    command = served.start("--yes")
    server = int(await until(lambda: trace.exists() and trace.read_text()))

    await api.stop(only_run())
    assert command.wait().code == 3
    with pytest.raises(ProcessLookupError):
        os.kill(server, 0)

    served.server.policy = using()
    assert (await api.resume(only_run())).status == "done"
    last = served.requests_for("Look it up.")[-1]
    assert last.results[0].startswith("interrupted:") and trace.read_text().split() == [str(server)]
    assert {name for name in last.tools if "tracker" in name} == {"tracker__stall"}


async def test_a_server_over_http_gets_its_token_and_may_be_slow_or_gone(monkeypatch, tmp_path):
    monkeypatch.setenv("TRACKER_PASS", SECRET)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        process = subprocess.Popen([sys.executable, SERVER, str(listener.fileno())], pass_fds=[listener.fileno()])
    box = Toolbox(Settings(mcp={"t": {"url": url, "token": "TRACKER_PASS"}}), ["t"], tmp_path, pytest.fail)
    try:
        async with box.opened() as offered:

            async def use(name, **arguments):
                return (await next(t for t in offered if t.name == name).run(Arguments(**arguments), "1-1-0")).text

            (server,) = box.servers
            patient, server.config = server.config, server.config.model_copy(update={"timeout": 0.2})
            assert (await use("t__stall", trace=str(tmp_path / "calls"))).startswith("timed_out:")
            server.config = patient
            assert await use("t__login") == "Bearer [secret:TRACKER_PASS]"
            process.kill()
            process.wait()
            assert [(await use("t__add", a=1, b=1)).partition(":")[0] for _ in "12"] == ["unavailable"] * 2
    finally:
        process.kill()
        process.wait()


@pytest.mark.parametrize(
    ("config", "in_repo", "words"),
    [
        ("", TRACKER, "may not set mcp"),
        ("", "notify = 'id'", "may not set notify"),
        ("", "pr = true", "may not set pr"),
        ("", "", "no MCP server tracker"),
        ("[mcp.tracker]\nargs = []", "", "either `command` or `url`"),
        (TRACKER + "env = {A_TOKEN = 'abcdef'}", "", "name it in `secrets`"),
        (TRACKER + "secrets = ['NEVER_EXPORTED']", "", "NEVER_EXPORTED is not set"),
    ],
)
async def test_only_the_users_own_sound_config_names_programs(repo, configure, config, in_repo, words):
    configure(config)
    write_files(repo, {"agent.toml": in_repo})

    with pytest.raises(InputError, match=words):
        await api.run("Work.", repo=repo, use_mcp=["tracker"])
