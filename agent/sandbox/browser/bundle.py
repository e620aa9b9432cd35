"""Gets a Chromium into the sandbox, whatever its image."""

import asyncio
import os
from importlib.resources import files
from pathlib import Path
from typing import Any

import platformdirs

from agent.errors import SandboxError
from agent.sandbox import Sandbox, build_image, image_id
from agent.sandbox.engine import connect
from agent.sandbox.spec import Progress

PROGRAMS = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome-stable", "google-chrome")
BLOCK = 1 << 20
# The folder appears whole or not at all, so a sandbox that was killed halfway tries again.
UNPACK = """
import os, shutil, sys, tarfile, tempfile
target = sys.argv[1]
try:
    os.makedirs(os.path.dirname(target), exist_ok=True)
    with tempfile.TemporaryDirectory(dir=os.path.dirname(target)) as draft:
        with tarfile.open(fileobj=sys.stdin.buffer, mode="r|", bufsize=1 << 16, copybufsize=1 << 16) as archive:
            archive.extractall(draft)
        sys.stdin.buffer.read()
        shutil.rmtree(target, ignore_errors=True)
        os.rename(draft + "/bundle", target)
    print("ok")
except Exception as error:
    print(error, flush=True)
    sys.stdin.buffer.read()
"""


async def install_chromium(sandbox: Sandbox, progress: Progress) -> tuple[str, str | None]:
    """The program, and the folder of its bundle unless it is the machine's own."""
    if sandbox.backend != "docker":
        return await find_program(sandbox), None
    folder = f"{sandbox.state_dir}/browser/bundle"
    program = f"{folder}/chromium-headless-shell"
    if (await sandbox.call(["bash", "-c", '[ -x "$0" ]', program], cwd="/")).exit_code:
        await unpack(sandbox, await cached_bundle(progress), folder)
    return program, folder


async def find_program(sandbox: Sandbox) -> str:
    found = await sandbox.call(["bash", "-c", 'type -P "$@"', "find", *PROGRAMS], cwd="/")
    if not found.stdout:
        raise SandboxError(
            f"The {sandbox.backend} sandbox uses this machine's Chromium, and none is on PATH. "
            "Install it (on Debian: apt-get install chromium), or use --sandbox docker."
        )
    return os.fsdecode(found.stdout.splitlines()[0])


async def cached_bundle(progress: Progress) -> Path:
    dockerfile = (files(__package__) / "bundle.Dockerfile").read_text(encoding="utf-8")
    tag = await build_image(dockerfile, None, lambda news: progress(news.replace("the sandbox image", "the browser")))
    # Named by the image and not by its recipe, since engines differ in architecture.
    name = f"chromium-{(await image_id(tag) or '')[-16:]}.tar"
    path = platformdirs.user_cache_path("longleash", ensure_exists=True) / name
    if not path.exists():
        await (await connect()).ask(lambda api: export(api, tag, path))
    return path


def export(api: Any, tag: str, path: Path) -> None:
    draft = path.with_suffix(f".{os.urandom(6).hex()}")
    container = api.create_container(tag, command=["never-started"])
    try:
        with draft.open("wb") as stream:
            stream.writelines(api.get_archive(container, "/bundle")[0])
        draft.replace(path)
    except OSError as error:
        raise SandboxError(f"Cannot save the browser in {path.parent}: {error}.") from None
    finally:
        draft.unlink(missing_ok=True)
        api.remove_container(container)


async def unpack(sandbox: Sandbox, archive: Path, folder: str) -> None:
    channel = await sandbox.spawn([sandbox.python, "-I", "-c", UNPACK, folder], cwd="/")
    try:
        with archive.open("rb") as stream:
            while block := await asyncio.to_thread(stream.read, BLOCK):
                await channel.write(block)
        await channel.write_eof()
        outcome = (await channel.read()).decode(errors="replace").strip()
    except OSError as error:
        outcome = str(error)
    finally:
        await channel.close()
    if outcome != "ok":
        raise SandboxError(f"Cannot unpack the browser in the sandbox: {outcome or 'it was killed'}.")
