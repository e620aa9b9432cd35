"""A throw-away folder with a repo and an AGENT_HOME, and timed commands that run in it."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from agent.llm.library import SWITCHES
from benchmarks.standin import MODEL, StandIn

AGENT = Path(sys.executable).with_name("agent")
DRIVERS = Path(__file__).parent / "drivers"
# Only these are passed on, so that no key, proxy or tracing switch of the user's reaches an agent.
KEPT = ("PATH", "HOME", "LANG", "TMPDIR", "DOCKER_", "XDG_")
LIMITS = {"max_turns": 100_000}


class Failed(Exception):
    """The work was not done, so its figures would mean nothing."""


@dataclass(frozen=True)
class Ran:
    started: float
    seconds: float
    out: str

    @property
    def json(self) -> Any:
        return json.loads(self.out)


@dataclass(frozen=True)
class Scratch:
    folder: Path

    @property
    def repo(self) -> Path:
        return self.folder / "repo"

    @property
    def home(self) -> Path:
        return self.folder / "home"

    def write(self, name: str, text: str) -> Path:
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
        return path

    def run(self, *argv: object, model: StandIn | None = None, env: Mapping[str, str] = {}) -> Ran:
        kept = {name: value for name, value in os.environ.items() if name.startswith(KEPT)}
        variables = kept | SWITCHES | {"AGENT_HOME": str(self.home), **env}
        # Files and not pipes, so that this process sleeps while the other is timed.
        with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
            started = time.monotonic()
            with subprocess.Popen(
                list(map(str, argv)), cwd=self.repo, env=variables, stdin=subprocess.DEVNULL, stdout=out, stderr=err
            ) as process:
                if model:
                    model.watch(process.pid)
            seconds = time.monotonic() - started
            if model:
                model.watch(0)
            out.seek(0)
            err.seek(0)
            if process.returncode:
                command = " ".join(map(str, argv))[:300]
                raise Failed(f"`{command}` exited {process.returncode}:\n{out.read()[-1500:]}\n{err.read()[-3000:]}")
            return Ran(started, seconds, out.read())

    def agent(self, *args: object, model: StandIn | None = None) -> Ran:
        """The installed command. With a model, it gets the flags of an unattended run in Docker."""
        options = run_options(model).items() if model else ()
        flags = [f"--{name.replace('_', '-')}={value}" for name, value in options]
        return self.run(AGENT, *args, *flags, *["--yes", "--json"] * bool(model), model=model)


def run_options(model: StandIn) -> dict[str, Any]:
    return {"model": f"openai/{MODEL}", "api_base": model.url, "sandbox": "docker", **LIMITS}


@contextmanager
def scratch(files: Mapping[str, str] = {"README.md": "A small repo.\n"}) -> Iterator[Scratch]:
    with tempfile.TemporaryDirectory(prefix="longleash-benchmark-") as folder:
        place = Scratch(Path(folder).resolve())
        for name, text in files.items():
            place.write(f"repo/{name}", text)
        settings = ("user.name=Benchmark", "user.email=benchmark@localhost", "commit.gpgsign=false", "gc.auto=0")
        git = ["git", *(word for setting in settings for word in ("-c", setting))]
        for command in ("init -q", "add -A", "commit -qm Start"):
            place.run(*git, *command.split())
        try:
            yield place
        finally:
            if place.home.exists():
                place.run(sys.executable, "-c", DISCARD_SANDBOXES)


DISCARD_SANDBOXES = """
import asyncio
from agent.sandbox import discard_sandbox, kept_sandboxes

async def main():
    for name in await kept_sandboxes():
        await discard_sandbox(name)

asyncio.run(main())
"""


def median_seconds(command: Callable[[], Ran], repeats: int) -> float:
    return statistics.median(command().seconds for _ in range(repeats))


def import_seconds() -> float:
    """A bare `import litellm`, offline, from the start of the process to the end of the import."""
    with scratch() as place:
        ran = place.run(sys.executable, "-c", "import litellm, time; print(time.monotonic())")
    return float(ran.out) - ran.started
