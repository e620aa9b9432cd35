"""The Docker back end. The guest is the container's main process, so the container stops when its stream closes."""

import asyncio
import hashlib
import struct
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, Literal

lazy from docker.utils import parse_repository_tag

from agent.config import Backend, home
from agent.errors import InputError, SandboxError
from agent.sandbox import images
from agent.sandbox.builds import Image
from agent.sandbox.engine import Engine, EngineError, connect
from agent.sandbox.launch import GuestFailed, guest_command
from agent.sandbox.sandbox import Sandbox
from agent.sandbox.spec import REPO_DIR, STATE_DIR, Progress, SandboxSpec

# The fewest with which apt works, and with which the guest can become the image's user.
CAPABILITIES = ["CHOWN", "DAC_OVERRIDE", "FOWNER", "SETUID", "SETGID", "KILL"]
HOME_LABEL, NAME_LABEL, USER_LABEL, REPO_LABEL = (f"longleash.{part}" for part in ("home", "name", "user", "repo"))
ENGINE_FRAME = struct.Struct(">BxxxI")
STDOUT = 1
RESTART_SECONDS = 60
GOING = (404, 409)
# With its networking off, the engine leaves /etc/hosts empty.
NAME_LOOPBACK = r"""[ -s /etc/hosts ] || { read -r name </proc/sys/kernel/hostname
printf '127.0.0.1 localhost %s\n::1 localhost ip6-localhost ip6-loopback\n' "$name" >/etc/hosts; }"""


class Container:
    backend: Backend = "docker"
    state_dir = STATE_DIR
    keeper_of_limits: Literal["engine", "guest", "nobody"] = "engine"

    def __init__(self, engine: Engine, identifier: str, labels: dict[str, str], *, fresh: bool) -> None:
        self.fresh = fresh
        self.user = labels[USER_LABEL]
        self.repo_dir = labels[REPO_LABEL]
        self.errors = bytearray()
        self._engine = engine
        self._id = identifier

    async def start(self, spec: SandboxSpec) -> Sandbox:
        self._reader, self._writer = await self._engine.attach(self._id)
        try:
            await self._engine.ask(lambda api: api.start(self._id))
        except BaseException:
            self._writer.close()
            raise
        return await Sandbox.start(self, spec)

    async def read(self) -> bytes:
        with suppress(asyncio.IncompleteReadError):
            while True:
                source, size = ENGINE_FRAME.unpack(await self._reader.readexactly(ENGINE_FRAME.size))
                data = await self._reader.readexactly(size)
                if source == STDOUT and data:
                    return data
                self.errors = (self.errors + data)[-4000:]
        return b""

    def write(self, data: bytes) -> None:
        if not self._writer.is_closing():
            self._writer.write(data)

    async def stop(self) -> None:
        self._writer.transport.abort()
        await halt(self._engine, self._id)

    async def snapshot(self, tag: str) -> bool:
        repository, version = parse_repository_tag(tag)
        # The container runs as root until the guest changes user, and the image must not inherit that.
        changes = [f"USER {self.user or 0}", f'LABEL {HOME_LABEL}="" {NAME_LABEL}=""']
        await self._engine.ask(lambda api: api.commit(self._id, repository, version, changes=changes))
        return True

    async def discard(self) -> None:
        await remove(self._engine, self._id)


async def open_container(spec: SandboxSpec, progress: Progress) -> Sandbox:
    engine = await connect()
    try:
        return await outlasting_restarts(engine, lambda: start_any(engine, spec, progress), progress)
    except SandboxError as error:
        if isinstance(error, EngineError) and error.status is None:
            raise InputError(str(error)) from None
        needs = f" An image needs /bin/sh, {describe(['bash', 'git', 'python3'])}." if "/bin/sh" in str(error) else ""
        what = f"the image {spec.image}" if spec.image else "the default image"
        raise InputError(f"Cannot start a sandbox from {what}. {str(error).rstrip('.')}.{needs}") from None


async def outlasting_restarts(engine: Engine, start: Callable[[], Awaitable[Sandbox]], progress: Progress) -> Sandbox:
    """This engine has answered before. One that is restarting may answer a request or two, and then fall silent."""
    give_up, announced = time.monotonic() + RESTART_SECONDS, False
    while True:
        try:
            return await start()
        except SandboxError as error:
            silent = (isinstance(error, EngineError) and error.status is None) or not await answers(engine)
            if not silent or time.monotonic() > give_up:
                raise
        if not announced:
            progress("Waiting for the Docker engine to come back")
        announced = True
        await asyncio.sleep(0.5)


async def answers(engine: Engine) -> bool:
    with suppress(EngineError):
        return bool(await engine.ask(lambda api: api.ping()))
    return False


async def start_any(engine: Engine, spec: SandboxSpec, progress: Progress) -> Sandbox:
    if kept := await engine.find(lambda api: api.inspect_container(container_name(spec.name))):
        return await start_again(engine, kept, spec)
    image = await images.obtain(engine, spec.image, progress)
    try:
        return await start_new(engine, image, spec)
    except GuestFailed as failure:
        if not failure.missing:
            raise
        lacks = f"The image {spec.image} lacks {describe(failure.missing)}"
    progress(lacks)
    try:
        return await start_new(engine, await images.derive(engine, image, progress), spec)
    except (InputError, GuestFailed) as error:
        raise InputError(f"{lacks}, and adding that failed. {error}") from None


async def start_new(engine: Engine, image: Image, spec: SandboxSpec) -> Sandbox:
    labels = {
        HOME_LABEL: str(home()),
        NAME_LABEL: spec.name,
        USER_LABEL: images.user_of(image),
        REPO_LABEL: spec.workdir or REPO_DIR,
    }
    name = container_name(spec.name)

    def create(api: Any) -> Any:
        guards = api.create_host_config(
            network_mode="none",
            cap_drop=["ALL"],
            cap_add=CAPABILITIES,
            security_opt=["no-new-privileges"],
            pids_limit=spec.processes,
            init=False,
            shm_size="256m",
            log_config={"type": "none"},  # or the engine would write the whole stream to disk
            **memory_limit(spec),
        )
        return api.create_container(
            image["Id"],
            name=name,
            entrypoint=guest_command(first=NAME_LOOPBACK),
            command=[],
            user="0",
            working_dir="/",
            stdin_open=True,
            network_disabled=True,  # Setting up even the network "none" takes a third of a container's start.
            labels=labels,
            healthcheck={"test": ["NONE"]} if (image.get("Config") or {}).get("Healthcheck") else None,
            host_config=guards,
            use_config_proxy=False,  # those settings may hold a password
        )

    container = Container(engine, (await engine.ask(create))["Id"], labels, fresh=True)
    try:
        return await container.start(spec)
    except BaseException:
        with suppress(EngineError):
            await container.discard()
        raise


async def start_again(engine: Engine, kept: dict[str, Any], spec: SandboxSpec) -> Sandbox:
    if kept["State"]["Running"]:
        await halt(engine, kept["Id"])
    if kept["HostConfig"]["Memory"] != memory_limit(spec)["mem_limit"]:
        with suppress(EngineError):  # not every engine can change a limit
            await engine.ask(lambda api: api.update_container(kept["Id"], **memory_limit(spec)))
    try:
        return await Container(engine, kept["Id"], kept["Config"]["Labels"], fresh=False).start(spec)
    except (GuestFailed, EngineError) as error:
        if isinstance(error, EngineError) and error.status not in GOING and "no such file" not in str(error):
            raise
    # Someone is removing it, or its commands removed what the guest needs. The run's checkpoints are on the host.
    await remove(engine, kept["Id"])
    return await start_new(engine, await engine.ask(lambda api: api.inspect_image(kept["Image"])), spec)


async def halt(engine: Engine, container: str) -> None:
    with suppress(EngineError):  # it stops by itself, and may have been quicker
        await engine.ask(lambda api: api.kill(container))
    with suppress(EngineError):
        await engine.ask(lambda api: api.wait(container, timeout=30))


async def remove(engine: Engine, container: str) -> None:
    try:
        await engine.find(lambda api: api.remove_container(container, force=True, v=True))
    except EngineError as error:
        if "already in progress" not in str(error):
            raise
        await engine.find(lambda api: api.wait(container, timeout=30, condition="removed"))


async def discard_container(name: str) -> None:
    await remove(await connect(), container_name(name))


async def kept_containers() -> list[str]:
    mine = {"label": f"{HOME_LABEL}={home()}"}
    found = await (await connect()).ask(lambda api: api.containers(all=True, filters=mine))
    return [container["Labels"][NAME_LABEL] for container in found]


def container_name(name: str) -> str:
    return f"longleash-{hashlib.sha256(bytes(home())).hexdigest()[:8]}-{name}"


def memory_limit(spec: SandboxSpec) -> dict[str, int]:
    return dict.fromkeys(("mem_limit", "memswap_limit"), spec.memory_mb * 1024 * 1024)


def describe(programs: list[str]) -> str:
    return ", ".join("Python 3.8 or later" if program == "python3" else program for program in programs)
