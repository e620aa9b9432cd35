"""Choosing a back end, and the life of a sandbox's disk on any of them."""

from contextlib import suppress

from agent.config import Backend
from agent.errors import InputError
from agent.sandbox import bubblewrap
from agent.sandbox.containers import discard_container, kept_containers, open_container
from agent.sandbox.engine import NoEngine, connect
from agent.sandbox.local import LOCAL_BACKENDS, disks, open_unconfined, remove_disk
from agent.sandbox.sandbox import Sandbox
from agent.sandbox.spec import Progress, SandboxSpec, check_name


async def resolve_backend(backend: Backend) -> Backend:
    """`auto` is Docker, or bubblewrap where no engine answers. It is never `none`."""
    if backend not in ("auto", "docker"):
        return backend
    try:
        await connect()
    except NoEngine as error:
        if backend == "docker":
            raise
        if reason := await bubblewrap.problem():
            raise InputError(f"{error} bubblewrap cannot stand in: {reason}.") from None
        return "bubblewrap"
    return "docker"


async def open_sandbox(spec: SandboxSpec, progress: Progress) -> Sandbox:
    """Starts a sandbox, on the disk that is kept under its name if there is one."""
    if spec.backend == "auto" and (disks("bubblewrap") / spec.name).exists():
        backend: Backend = "bubblewrap"
    else:
        backend = await resolve_backend("docker" if spec.backend == "auto" and spec.image else spec.backend)
    if backend == "docker":
        return await open_container(spec, progress)
    if spec.image:
        raise InputError(f"The image {spec.image} needs Docker, and the sandbox is {backend}. Drop one of the two.")
    if backend == "none":
        return await open_unconfined(spec)
    if spec.backend == "auto":
        progress("No Docker engine is in use, so the sandbox is bubblewrap, with this machine's own tools")
    return await bubblewrap.open_bubblewrap(spec)


async def discard_sandbox(name: str) -> None:
    """Removes its disk, if it has one."""
    check_name(name)
    for backend in LOCAL_BACKENDS:
        await remove_disk(disks(backend) / name)
    with suppress(NoEngine):
        await discard_container(name)


async def kept_sandboxes() -> list[str]:
    names = {disk.name for backend in LOCAL_BACKENDS for disk in disks(backend).glob("*/")}
    with suppress(NoEngine):
        names.update(await kept_containers())
    return sorted(names)
