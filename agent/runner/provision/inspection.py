"""The host's side of inspector.py."""

import json
from importlib.resources import files
from typing import Any

from agent.errors import SandboxError
from agent.sandbox import Channel, Sandbox


def program(sandbox: Sandbox) -> list[str]:
    source = files("agent.runner.provision").joinpath("inspector.py").read_text(encoding="utf-8")
    return [sandbox.python, "-I", "-S", "-c", source]


def request(action: str, **arguments: object) -> bytes:
    return json.dumps({"action": action, **arguments}).encode() + b"\n"


async def inspect(sandbox: Sandbox, action: str, **arguments: object) -> Any:
    """Calls the function of that name inside the sandbox."""
    done = await sandbox.call(program(sandbox), stdin=request(action, **arguments), cwd=sandbox.repo_dir)
    if done.exit_code:
        raise SandboxError(f"Cannot inspect what setup did: {done.stderr.decode(errors='replace')[-500:]}")
    return json.loads(done.stdout)


class Watcher:
    """Sees which of some files are opened between `start` and `finish`."""

    def __init__(self, channel: Channel, paths: list[str], early: bytes) -> None:
        self._channel, self._paths, self._reply = channel, paths, early

    @classmethod
    async def start(cls, sandbox: Sandbox, paths: list[str]) -> Watcher:
        channel = await sandbox.spawn(program(sandbox), cwd=sandbox.repo_dir)
        await channel.write(request("opened", paths=paths))
        return cls(channel, paths, await channel.read())

    async def finish(self) -> list[str]:
        await self._channel.write_eof()
        self._reply += await self._channel.read_all()
        try:
            return list(json.loads(self._reply))
        except ValueError:
            return self._paths  # Something ended the watcher, so any of them may have been read.
