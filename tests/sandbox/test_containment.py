"""The walls. Never run against the `none` back end, which has none."""

import asyncio
import os
import subprocess
import sys
from pathlib import Path

import docker
import pytest

from agent.errors import SandboxLost
from agent.sandbox import SandboxSpec, discard_sandbox, open_sandbox
from agent.sandbox.containers import container_name
from tests.support.sandboxes import CONFINED, sandbox, text_of, unique_name

OWNER = """
import asyncio, sys
from agent.sandbox import SandboxSpec, open_sandbox

async def main(name, backend):
    box = await open_sandbox(SandboxSpec(name, backend), lambda _: None)
    await box.run("echo saved >work; setsid sleep 600 &")
    print((await box.call(["readlink", "/proc/self/ns/pid"])).stdout.decode(), end="", flush=True)
    await box.run("sleep 600")

asyncio.run(main(*sys.argv[1:]))
"""


def anything_runs_in(namespace):
    listed = subprocess.run(["ps", "-eo", "pidns=,stat="], capture_output=True, text=True, check=True).stdout
    return any(
        f"pid:[{number}]" == namespace and "Z" not in state for number, state in map(str.split, listed.splitlines())
    )


async def test_the_hosts_files_are_out_of_sight(confined, tmp_path, agent_home):
    (tmp_path / "private").write_text("the user's")
    for path in (tmp_path / "private", agent_home, Path(__file__)):
        assert (await confined.call(["test", "-e", str(path)])).exit_code == 1


async def test_writes_stay_inside(confined):
    name = unique_name()
    await confined.run(f"touch /tmp/{name} /usr/local/{name} /etc/{name}")
    assert await text_of(confined, f"ls /tmp/{name}") == f"/tmp/{name}"
    assert not any(os.path.exists(f"{folder}/{name}") for folder in ("/tmp", "/usr/local", "/etc"))


async def test_a_server_on_the_host_is_out_of_reach(confined):
    async with await asyncio.start_server(lambda _, writer: writer.close(), "127.0.0.1", 0) as server:
        port = server.sockets[0].getsockname()[1]
        assert "refused" in await text_of(confined, f"echo >/dev/tcp/127.0.0.1/{port}")
    assert await text_of(confined, "tail -n +2 /proc/net/route") == ""


async def test_a_container_can_serve_under_its_own_names(shared):
    box = await shared("docker")
    serve = "import socket, sys; print(socket.create_server((sys.argv[1], 80)).getsockname()[0])"
    for name in ("localhost", "$HOSTNAME"):
        assert await text_of(box, f"python3 -c '{serve}' {name}") == "127.0.0.1"


async def test_privileges_are_dropped(confined):
    status = dict(
        line.split(":\t") for line in (await text_of(confined, "grep -E 'CapEff|NoNew' /proc/self/status")).split("\n")
    )
    chown_dac_fowner_kill_setgid_setuid = 0b11101011
    assert status["NoNewPrivs"] == "1" and not int(status["CapEff"], 16) & ~chown_dac_fowner_kill_setgid_setuid


async def test_bubblewrap_shows_no_home_and_no_credentials(shared):
    box = await shared("bubblewrap")
    assert await text_of(box, "ls /home; ls -d /root /etc/shadow /etc/ssh /etc/ssl/private /var/lib 2>&-") == "agent"


@pytest.mark.parametrize("backend", CONFINED)
async def test_a_killed_owner_takes_its_own_sandbox_down_and_no_other(backend, shared):
    other, name = await shared(backend), unique_name()
    bystander = await text_of(other, "sleep 600 & echo $!")
    owner = await asyncio.create_subprocess_exec(sys.executable, "-c", OWNER, name, backend, stdout=subprocess.PIPE)
    try:
        namespace = (await owner.stdout.readline()).decode().strip()

        def alive():
            if backend == "bubblewrap":
                return anything_runs_in(namespace)
            return docker.from_env().containers.get(container_name(name)).status == "running"

        assert alive()
        owner.kill()
        while await asyncio.to_thread(alive):
            await asyncio.sleep(0.05)
        assert await text_of(other, f"kill {bystander} && echo untouched") == "untouched"
        again = await open_sandbox(SandboxSpec(name, backend), print)
        assert await text_of(again, "cat work; pgrep -c sleep") == "saved\n0"
        await again.close()
    finally:
        if owner.returncode is None:
            owner.kill()
        await owner.wait()
        await discard_sandbox(name)


async def test_a_container_has_no_mounts_or_log_and_its_removal_is_noticed():
    name = unique_name()
    async with sandbox(name=name) as box:
        container = docker.from_env().containers.get(container_name(name))
        assert container.attrs["Mounts"] == [] and container.attrs["HostConfig"]["LogConfig"]["Type"] == "none"
        running = asyncio.ensure_future(box.run("sleep 600"))
        await asyncio.to_thread(container.remove, force=True)
        with pytest.raises(SandboxLost):
            await running
    async with sandbox(name=name) as box:
        assert box.fresh


async def test_a_disk_that_cannot_start_any_more_is_replaced():
    name = unique_name()
    async with sandbox(name=name) as box:
        await box.run("rm /usr/bin/python3*")
        await box.close()
        async with sandbox(name=name) as again:
            assert again.fresh and await text_of(again, "python3 -c 'print(1)'") == "1"
