"""What every back end promises."""

import asyncio
import os
import random
import socket

import pytest

from agent.errors import InputError, SandboxError, SandboxLost
from agent.masking import Masker
from agent.sandbox import SandboxSpec, discard_sandbox, kept_sandboxes, observe, open_sandbox, splice
from tests.support.sandboxes import BACKENDS, sandbox, text_of, unique_name

SECRET = "made-up-secret-4711"
CLIENT = """
import shutil, socket, sys
host, _, port = sys.argv[1].partition(":")
peer = socket.socket(socket.AF_INET if port else socket.AF_UNIX)
peer.connect((host, int(port)) if port else host)
peer.sendall(sys.stdin.buffer.read())
peer.shutdown(socket.SHUT_WR)
shutil.copyfileobj(peer.makefile("rb"), sys.stdout.buffer)
"""


async def read_all(channel):
    received = bytearray()
    while data := await channel.read():
        received += data
    return bytes(received)


async def until(box, condition):
    assert (await box.run(f"until {condition}; do sleep 0.02; done", timeout=60)).exit_code == 0


async def test_call_carries_bytes_whole(box):
    data = os.urandom(3_000_000)
    done = await box.call(["sh", "-c", 'cat; echo "$A $PWD" >&2; exit 4'], stdin=data, env={"A": "a"})
    assert (done.exit_code, done.stdout, done.stderr) == (4, data, f"a {box.repo_dir}\n".encode())
    assert (await box.call(["true"], stdin=data)).exit_code == 0


async def test_call_reports_a_missing_program_and_a_timeout(box):
    missing = await box.call(["no-such-program"])
    assert missing.exit_code == 127 and b"no-such-program" in missing.stderr
    assert (await box.call(["sleep", "600"], timeout=0.05)).timed_out


async def test_files_go_in_and_out(box):
    data = os.urandom(1_000_000)
    await box.write("deep/er/data", data)
    assert await box.read(f"{box.repo_dir}/deep/er/data", len(data)) == data
    await box.write(f"{box.bin_dir}/greet", b"#!/bin/sh\necho hello", 0o755)
    assert await text_of(box, "greet") == "hello"
    for path, reason in (("deep/er/data", "larger than"), ("deep", "folder"), ("absent", "No such file")):
        with pytest.raises(SandboxError, match=reason):
            await box.read(path, 10)
    with pytest.raises(SandboxError, match="folder"):
        await box.write("deep", b"")


async def test_shells_are_apart_and_cwd_is_only_the_first_folder(box):
    await box.run("mkdir -p one two")
    await box.run("cd ../two; export WHO=first", shell="first", cwd="one")
    show = 'echo "${PWD##*/} $WHO."'
    assert await text_of(box, show, shell="first", cwd="one", env={"WHO": "once"}) == "two once."
    assert await text_of(box, show, shell="first") == "two first."
    assert await text_of(box, show, shell="second", cwd="one") == "one ."


@pytest.mark.parametrize("mode", ["", "export LC_ALL=C;", "set -o posix;"])
async def test_an_exported_value_of_any_bytes_carries_over(box, mode):
    chance = random.Random(0)
    pieces = [*(bytes([byte]) for byte in range(1, 256)), *[b"\\", b'"', b"'", b"$'", b"\\E", "é".encode()] * 30]
    values = [b"", b'\ndeclare -x V0="forged"\n', b'a "b" \\$c `d` $e', bytes(range(1, 256))]
    values += [b"".join(chance.choices(pieces, k=chance.randrange(8))) for _ in range(200)]
    exports = " ".join(f"V{n}=$'" + "".join(f"\\x{byte:02x}" for byte in value) + "'" for n, value in enumerate(values))
    shell = unique_name()
    array = """W=($'\\ndeclare -x V1="forged"\\n' ')'); export W UNSET"""

    assert (await box.run(f"{mode} export {exports}; {array}", shell=shell)).exit_code == 0

    shown = await box.run("printf '%s\\0' " + " ".join(f'"${{V{n}-unset}}"' for n in range(len(values))), shell=shell)
    assert shown.output.parts[0].split(b"\0")[:-1] == values


async def test_variables_reach_commands_and_never_the_disk(box):
    box.variables["TOKEN"] = SECRET
    await box.run('export HEADER="Bearer $TOKEN"', shell="secrets", once="with-secret")
    assert await text_of(box, 'test "$HEADER" = "Bearer $TOKEN" && echo ${#HEADER}', shell="secrets") == "26"
    assert (await box.call(["grep", "-rqD", "skip", SECRET, box.state_dir])).exit_code == 1
    del box.variables["TOKEN"]
    assert await text_of(box, 'echo "${TOKEN-gone} $HEADER."', shell="secrets") == "gone Bearer ."


async def test_text_that_bash_cannot_take_is_not_run(box):
    for command in ("touch half\0way", "touch half\ud800way"):
        assert "Not run" in observe(await box.run(command), Masker({}))
    assert await text_of(box, "echo half*") == "half*"


async def test_commands_run_side_by_side(box):
    waiting = asyncio.ensure_future(until(box, "[ -e second ]"))
    assert await asyncio.gather(*(text_of(box, f"echo {n}") for n in range(20))) == [str(n) for n in range(20)]
    await box.run("touch second")
    await waiting


async def test_jobs_are_counted(box):
    job = await box.run("until [ -e enough ]; do sleep 0.02; done", background=True)
    assert job.jobs_running == 1
    assert (await box.run(f"touch enough; wait-job {job.job}")).jobs_running == 0


async def test_cancelling_a_command_ends_it(box):
    running = asyncio.ensure_future(box.run("echo $$ >cancelled; exec sleep 600", once="cancelled"))
    await until(box, "[ -s cancelled ]")
    running.cancel()
    await until(box, "! kill -0 $(cat cancelled)")
    assert (await box.run("echo again", once="cancelled")).interrupted


async def test_a_spawned_process_talks_and_ends_with_its_channel(box):
    channel = await box.spawn(["tr", "a-z", "A-Z"])
    await channel.write(b"quiet")
    await channel.write_eof()
    assert await read_all(channel) == b"QUIET"

    channel = await box.spawn(["sh", "-c", "echo $$; exec sleep 600"])
    pid = int(await channel.read())
    await channel.close()
    await until(box, f"! kill -0 {pid}")
    with pytest.raises(SandboxError, match="no-such-program"):
        await box.spawn(["no-such-program"])


async def test_a_stalled_reader_holds_up_only_its_own_channel(box):
    flood = await box.spawn(["sh", "-c", "touch began; head -c 30000000 /dev/zero; touch finished"])
    deaf = await box.spawn(["sleep", "600"])
    stuck = asyncio.ensure_future(deaf.write(bytes(30_000_000)))
    await until(box, "[ -e began ]")
    assert await text_of(box, "sleep 0.2; ls began finished 2>/dev/null") == "began"
    assert not stuck.done()
    assert len(await read_all(flood)) == 30_000_000
    await deaf.close()
    with pytest.raises(BrokenPipeError):
        await stuck


@pytest.mark.parametrize("tcp", [False, True])
async def test_connections_are_tunnelled_with_their_half_closes(box, tcp):
    async def reverse(reader, writer):
        writer.write((await reader.read())[::-1])
        writer.close()

    async def handler(channel):
        ours, theirs = [await asyncio.open_connection(sock=end) for end in socket.socketpair()]
        await asyncio.gather(splice(channel, *ours), reverse(*theirs))

    address = await box.serve(f"reverse-{tcp}", handler, tcp=tcp)
    sent = [os.urandom(size) for size in (0, 10, 2_000_000)]
    replies = await asyncio.gather(*(box.call([box.python, "-c", CLIENT, address], stdin=data) for data in sent))
    assert [reply.stdout for reply in replies] == [data[::-1] for data in sent]


async def test_a_named_port_is_taken_exactly_or_not_at_all(confined):
    assert await confined.serve("exact", read_all, tcp=True, port=18080) == "127.0.0.1:18080"
    with pytest.raises(SandboxError, match="in use"):
        await confined.serve("late", read_all, tcp=True, port=18080)


@pytest.mark.parametrize("backend", BACKENDS)
async def test_a_restart_keeps_the_disk_and_runs_nothing_twice(backend):
    spec, mask = SandboxSpec(unique_name(), backend), Masker({})
    try:
        first = await open_sandbox(spec, print)
        await first.run("mkdir sub; cd sub; export KEPT=yes; echo x >>count; echo said; exit 5", shell="s", once="a")
        edited = await first.edit("count", "x\ny\n", "x\n", shell="s", once="b")
        job = await first.run("sleep 600", background=True)
        port = await first.serve("proxy", read_all, tcp=True)
        cut_off = asyncio.ensure_future(first.run("echo partial; touch begun; sleep 600", once="c"))
        await until(first, "[ -e begun ]")
        await first.close()
        for use in (cut_off, first.run("true"), first.read("begun", 1), first.spawn(["true"]), first.snapshot("x")):
            with pytest.raises(SandboxLost):
                await use
        assert await kept_sandboxes() == [spec.name]

        second = await open_sandbox(spec, print)
        assert (first.fresh, second.fresh) == (True, False)
        assert observe(await second.run("echo x >>count", shell="s", once="a"), mask) == "exit_code: 5\nsaid"
        assert await second.edit("count", "x\ny\n", "x\n", shell="s", once="b") == edited
        told = observe(await second.run("echo again", once="c"), mask)
        assert told.startswith("interrupted") and told.endswith("\npartial")
        assert await text_of(second, "echo $KEPT; cat count", shell="s") == "yes\nx\ny"
        assert "died when the sandbox restarted" in await text_of(second, f"wait-job {job.job}")
        assert await second.serve("proxy", read_all, tcp=True) == port
        await second.close()
    finally:
        await discard_sandbox(spec.name)
    assert await kept_sandboxes() == []
    await discard_sandbox(spec.name)


@pytest.mark.parametrize("backend", BACKENDS)
async def test_the_hosts_environment_stays_out(backend, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", SECRET)
    async with sandbox(backend) as box:
        seen = await text_of(box, "env; cat /proc/$PPID/environ")
        assert "PATH=" in seen and SECRET not in seen


@pytest.mark.parametrize("bad", [{"name": "../up"}, {"name": ""}, {"workdir": "relative"}, {"workdir": "/"}])
def test_a_bad_spec_is_refused(bad):
    with pytest.raises(InputError):
        SandboxSpec(**{"name": "fine", **bad})
