"""The host's end of the line to a script that runs in the sandbox."""

import json
import posixpath
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

from agent.events import RunStarted
from agent.records import DEEPEST, nests_too_deeply
from agent.sandbox import Channel, Sandbox
from agent.workflow import primitives
from agent.workflow.events import ScriptRead

LONGEST_MESSAGE = 20_000_000
DIED = "The script's process ended without a word. It may have run out of memory, or called os._exit."

# The guest's own Python is often the image's oldest, so it runs a script only if `python3` cannot.
ON_THE_PATHS_PYTHON = """
python3 -ISc 'import sys; sys.exit(sys.version_info < (3, 8))' </dev/null >/dev/null && exec python3 "$1"
exec "$0" "$1"
"""


class ScriptLink:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self.sent = 0

    async def messages(self) -> AsyncIterator[dict[str, Any]]:
        """The last is always `ended`."""
        pending = bytearray()
        while chunk := await self._channel.read():
            pending += chunk
            if b"\n" in chunk:
                *lines, pending = pending.split(b"\n")
                for line in lines:
                    yield _parsed(line)
            if len(pending) > LONGEST_MESSAGE:
                yield {
                    "ended": f"The script sent over {LONGEST_MESSAGE // 10**6} MB at once. Pass paths, not contents."
                }
        yield {"ended": DIED}

    async def reply(self, number: int, **answer: Any) -> None:
        self.sent += 1
        await self._channel.write(json.dumps({"call": number, **answer}).encode() + b"\n")


def _parsed(line: bytearray) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        message = json.loads(line.decode(errors="replace"))
        if isinstance(message, dict) and not nests_too_deeply(message):
            return message
    return {"ended": f"The script sent a value that is no JSON, or nests more than {DEEPEST} levels deep."}


@asynccontextmanager
async def running(script: ScriptRead, sandbox: Sandbox, started: RunStarted) -> AsyncIterator[ScriptLink]:
    program = f"{sandbox.state_dir}/workflow/primitives.py"
    await sandbox.write(program, Path(primitives.__file__).read_bytes())
    # A fixed seed keeps the order of a set of strings the same from one pass to the next.
    env = {"PYTHONHASHSEED": "0", "PYTHONDONTWRITEBYTECODE": "1", "PYTHONUTF8": "1"}
    folder, path = posixpath.join(sandbox.repo_dir, started.subfolder), Path(script.path)
    # A script that lies in the repo finds its neighbours in the copy.
    file = posixpath.join(folder, path.name)
    if path.is_absolute() and path.resolve().is_relative_to(started.repo):
        file = posixpath.join(sandbox.repo_dir, path.resolve().relative_to(started.repo).as_posix())
    channel = await sandbox.spawn(["/bin/sh", "-c", ON_THE_PATHS_PYTHON, sandbox.python, program], cwd=folder, env=env)
    try:
        await channel.write(json.dumps({"name": path.name, "file": file, "source": script.source}).encode() + b"\n")
        yield ScriptLink(channel)
    finally:
        await channel.close()
