"""Getting an image into the engine, by a pull or a build. Builds are cached by content."""

import asyncio
import hashlib
import io
import os
import re
import tarfile
import threading
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

import platformdirs
lazy from docker.utils.build import tar

from agent.errors import InputError
from agent.sandbox.engine import Engine, EngineError
from agent.sandbox.locks import one_at_a_time
from agent.sandbox.spec import Progress
from agent.sandbox.terminal import clean

Image = dict[str, Any]  # as the engine describes it
PROXY_VARIABLES = ("http_proxy", "https_proxy", "no_proxy", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY")
IMAGE_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.:/@-]*")
NEWS = re.compile(r"Step \d|STEP \d|Fetched |Need to get |Pulling from|Pull complete")


async def inspect(engine: Engine, name: str) -> Image | None:
    if not IMAGE_NAME.fullmatch(name) or ".." in name:
        raise InputError(f"{name!r} is not an image name. Give one like python:3.15.")
    try:
        return await engine.find(lambda api: api.inspect_image(name))
    except EngineError as error:
        raise InputError(f"Cannot look up the image {name}. {error}") from None


def tag_for(dockerfile: str, context_digest: str = "") -> str:
    return "longleash:" + hashlib.sha256((dockerfile + context_digest).encode()).hexdigest()[:16]


async def pull(engine: Engine, name: str, progress: Progress) -> None:
    progress(f"Pulling the image {name}")
    if failure := await follow(engine, lambda api: api.pull(name, stream=True, decode=True), progress):
        raise InputError(f"The image {name} is not here and cannot be pulled: {failure}. Check the name, or log in.")


async def build(
    engine: Engine,
    dockerfile: str,
    context: Path | None,
    progress: Progress,
    what: str,
    *,
    network: bool = True,
    trusted: bool = False,
) -> str:
    """Only a `trusted` build is given a proxy's password. Any other runs somebody else's code, which could keep it."""
    with ExitStack() as cleanup:
        source: IO[bytes] = io.BytesIO(dockerfile.encode())
        tag, options = tag_for(dockerfile), {}
        if context:
            source, digest = await asyncio.to_thread(pack, dockerfile, context)
            cleanup.enter_context(source)
            tag, options = tag_for(dockerfile, digest), {"custom_context": True, "dockerfile": ".longleash.Dockerfile"}
        if await inspect(engine, tag):
            return tag
        # The lock is the user's and not AGENT_HOME's, because every home shares the engine's images.
        lock = platformdirs.user_cache_path("longleash") / f"{tag.replace(':', '-')}.lock"
        async with one_at_a_time(lock, lambda: progress(f"Waiting for another run to build {what}")):
            if await inspect(engine, tag):
                return tag
            progress(f"Building {what}. This happens once, and may take a few minutes")
            options |= {"tag": tag, "rm": True, "forcerm": True, **build_network(network, trusted)}
            if failure := await follow(engine, lambda api: api.build(fileobj=source, decode=True, **options), progress):
                raise InputError(f"Cannot build {what}: {failure}. Fix that, or name a ready image with --image.")
    return tag


def build_network(wanted: bool, trusted: bool) -> dict[str, Any]:
    """The host's network, because an engine may have no bridge, and a company's proxy may be on loopback."""
    if not wanted:
        return {"network_mode": "none", "use_config_proxy": False}
    proxies = {name: os.environ[name] for name in PROXY_VARIABLES if name in os.environ}
    allowed = {name: value for name, value in proxies.items() if trusted or "@" not in value}
    return {"network_mode": "host", "buildargs": allowed, "use_config_proxy": trusted}


def pack(dockerfile: str, context: Path) -> tuple[IO[bytes], str]:
    """The build context as the engine wants it, and a digest of its names, modes and contents."""
    ignore_file = context / ".dockerignore"
    try:
        lines = ignore_file.read_text(encoding="utf-8-sig").splitlines() if ignore_file.is_file() else []
        ignored = [line.strip() for line in lines if line.strip() and not line.startswith("#")]
        archive: Any = tar(context, exclude=ignored, dockerfile=(".longleash.Dockerfile", dockerfile))
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(f"Cannot read the build context {context}: {error}.") from None
    digest = hashlib.sha256()
    with tarfile.open(fileobj=archive) as members:
        for member in members:
            digest.update(repr((member.name, member.mode, member.size, member.linkname)).encode())
            content = members.extractfile(member) if member.isfile() else None
            while content and (block := content.read(1 << 20)):
                digest.update(block)
    archive.seek(0)
    return archive, digest.hexdigest()


async def follow(engine: Engine, start: Callable[[Any], Iterable[dict[str, Any]]], progress: Progress) -> str | None:
    """Reports the progress of a build or a pull. Returns why it failed, if it did."""
    loop, abandoned = asyncio.get_running_loop(), threading.Event()

    def read_events(api: Any) -> str | None:
        recent: deque[str] = deque(maxlen=3)
        for event in start(api):
            if abandoned.is_set():
                break
            if "error" in event:
                return " | ".join([*recent, " ".join(event["error"].split())[-160:]])
            for line in clean(event.get("stream") or f"{event.get('status', '')} {event.get('id', '')}").splitlines():
                if NEWS.match(line):
                    loop.call_soon_threadsafe(progress, line[:100].strip())
                elif "stream" in event and line.strip() and not line.startswith((" --->", "Removing intermediate")):
                    recent.append(line.strip()[:200])
        return None

    try:
        return await engine.ask(read_events)
    except EngineError as error:
        return str(error).removeprefix("The Docker engine says: ").rstrip(".")
    finally:
        abandoned.set()
