"""Finding an engine, reaching one that is not on the usual socket, and doing without."""

import asyncio
import hashlib
import json
import shutil
import ssl
import subprocess
from contextlib import asynccontextmanager

import pytest

from agent.errors import InputError, SandboxLost
from agent.sandbox import SandboxSpec, kept_sandboxes, open_sandbox, resolve_backend
from agent.sandbox.engine import connect
from tests.network.servers import copy
from tests.support.sandboxes import sandbox, text_of, unique_name


class Relay:
    """The real engine behind a socket that the test can take away."""

    def __init__(self, engine):
        self.engine, self.writers = engine, []

    async def __call__(self, reader, writer):
        engine_reader, engine_writer = await self.engine._dial()
        self.writers += [writer, engine_writer]
        await asyncio.gather(copy(reader, engine_writer), copy(engine_reader, writer))

    def hang_up(self):
        for writer in self.writers:
            writer.transport.abort()


@asynccontextmanager
async def relayed(engine, start, *address, **options):
    relay = Relay(engine)
    server = await start(relay, *address, **options)
    try:
        yield server.sockets[0].getsockname()
    finally:
        server.close()
        relay.hang_up()


async def works():
    async with sandbox() as box:
        assert (await box.call(["cat"], stdin=bytes(range(256)) * 4000)).stdout == bytes(range(256)) * 4000


@pytest.fixture
def no_engine(monkeypatch, tmp_path):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/absent.sock")


async def test_an_engine_over_tls(monkeypatch, tmp_path):
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cert.pem"
    names = "-subj /CN=engine -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(f"{make} {names}".split(), cwd=tmp_path, check=True, capture_output=True)
    shutil.copy(tmp_path / "cert.pem", tmp_path / "ca.pem")
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=tmp_path / "ca.pem")
    tls.load_cert_chain(tmp_path / "cert.pem", tmp_path / "key.pem")
    tls.verify_mode = ssl.CERT_REQUIRED
    async with relayed(await connect(), asyncio.start_server, "127.0.0.1", 0, ssl=tls) as (_, port):
        monkeypatch.setenv("DOCKER_HOST", f"tcp://127.0.0.1:{port}")
        monkeypatch.setenv("DOCKER_TLS_VERIFY", "1")
        monkeypatch.setenv("DOCKER_CERT_PATH", str(tmp_path))
        await works()


async def test_the_current_context_names_an_engine_over_tcp(monkeypatch, tmp_path):
    async with relayed(await connect(), asyncio.start_server, "127.0.0.1", 0) as (_, port):
        meta = tmp_path / "contexts" / "meta" / hashlib.sha256(b"far").hexdigest() / "meta.json"
        meta.parent.mkdir(parents=True)
        endpoint = {"Host": f"tcp://127.0.0.1:{port}", "SkipTLSVerify": False}
        meta.write_text(json.dumps({"Name": "far", "Metadata": {}, "Endpoints": {"docker": endpoint}}))
        (tmp_path / "config.json").write_text(json.dumps({"currentContext": "far"}))
        monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
        monkeypatch.delenv("DOCKER_HOST", raising=False)
        assert (await connect()).address == endpoint["Host"]
        await works()


async def test_an_engine_that_goes_away_and_comes_back_still_has_the_disk(monkeypatch, tmp_path):
    engine, path, spec = await connect(), tmp_path / "e.sock", SandboxSpec(unique_name(), "docker")
    monkeypatch.setenv("DOCKER_HOST", f"unix://{path}")
    async with relayed(engine, asyncio.start_unix_server, path):
        box = await open_sandbox(spec, print)
        await box.run("echo saved >work")
    with pytest.raises(SandboxLost):
        await box.run("sleep 600")
    await box.close()

    waiting = asyncio.Event()
    opening = asyncio.ensure_future(open_sandbox(spec, lambda _: waiting.set()))
    await waiting.wait()
    async with relayed(engine, asyncio.start_unix_server, path):
        box = await opening
        try:
            assert await text_of(box, "cat work") == "saved"
        finally:
            await box.discard()


async def test_auto_prefers_docker():
    assert await resolve_backend("auto") == "docker"


async def test_auto_falls_back_to_bubblewrap_and_says_so(no_engine):
    said = []
    box = await open_sandbox(SandboxSpec(unique_name()), said.append)
    await box.discard()
    assert box.backend == "bubblewrap" and "bubblewrap" in said[0]


async def test_auto_never_falls_back_to_none(no_engine, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(InputError, match=r"No Docker engine answers.*bubblewrap.*not installed"):
        await open_sandbox(SandboxSpec(unique_name()), print)


@pytest.mark.parametrize(
    "spec", [{"backend": "docker"}, {"image": "any"}, {"backend": "bubblewrap", "image": "any"}], ids=str
)
async def test_what_needs_an_engine_is_refused_without_one(no_engine, spec):
    with pytest.raises(InputError, match="Docker"):
        await open_sandbox(SandboxSpec(unique_name(), **spec), print)
    assert await kept_sandboxes() == []
