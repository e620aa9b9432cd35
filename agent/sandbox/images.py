"""Which image a sandbox starts from: the default one, the user's, or one derived to add what the guest needs."""

from http import HTTPStatus
from importlib.resources import files
from pathlib import Path

from agent.sandbox.builds import Image, build, inspect, pull, tag_for
from agent.sandbox.engine import Engine, EngineError, connect
from agent.sandbox.spec import Progress

DERIVED = """\
FROM {image}
USER 0
RUN ["/bin/sh", "-ec", "{script}"]
USER {user}
"""
INSTALL = (
    "p=; command -v bash || p=bash; command -v git || p=$p' git'; "
    "python3 -c 'import asyncio, ctypes, json, sys; sys.exit(sys.hexversion < 0x3080000)' || p=$p' python3'; "
    "if command -v apt-get; then apt-get update; "
    "DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends $p; "
    "elif command -v apk; then apk add --no-cache $p; "
    "elif m=$(command -v dnf || command -v microdnf || command -v yum || command -v zypper); then $m install -y $p; "
    "else echo 'it has no package manager'; exit 1; fi"
)


async def image_id(image: str | None) -> str | None:
    """None if the engine does not have it. No `image` means the default one."""
    found = await inspect(await connect(), image or tag_for(default_dockerfile()))
    return found["Id"] if found else None


async def build_image(dockerfile: str, context: Path | None, progress: Progress, *, network: bool = True) -> str:
    """Builds from the text of a Dockerfile unless that was done already, and returns the tag."""
    return await build(await connect(), dockerfile, context, progress, "the sandbox image", network=network)


async def default_image(progress: Progress) -> str:
    """Its tag, once it is built."""
    return await build(await connect(), default_dockerfile(), None, progress, "the default sandbox image", trusted=True)


async def remove_image(tag: str) -> bool:
    """False if a container or another image still uses it."""
    try:
        await (await connect()).find(lambda api: api.remove_image(tag))
    except EngineError as error:
        if error.status != HTTPStatus.CONFLICT:
            raise
        return False
    return True


async def obtain(engine: Engine, name: str | None, progress: Progress) -> Image:
    """The image to start from: built or pulled if need be, and the derived one if it has needed one before."""
    if name is None:
        name = tag_for(default_dockerfile())
        if image := await inspect(engine, name):
            return image
        await default_image(progress)
    elif image := await inspect(engine, name):
        return await inspect(engine, tag_for(derived_dockerfile(image))) or image
    else:
        await pull(engine, name, progress)
    return Image(await engine.ask(lambda api: api.inspect_image(name)))


async def derive(engine: Engine, image: Image, progress: Progress) -> Image:
    """The image with bash, git and Python added by its own package manager."""
    tag = await build(engine, derived_dockerfile(image), None, progress, "an image with them added")
    return Image(await engine.ask(lambda api: api.inspect_image(tag)))


def default_dockerfile() -> str:
    return (files("agent.sandbox") / "default.Dockerfile").read_text(encoding="utf-8")


def derived_dockerfile(image: Image) -> str:
    return DERIVED.format(image=image["Id"], script=INSTALL, user=user_of(image) or "0")


def user_of(image: Image) -> str:
    return str((image.get("Config") or {}).get("User") or "")
