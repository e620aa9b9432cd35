"""Times one expression over Longleash's Python interface, in a process that has imported it. Prints the seconds."""

import ast
import asyncio
import inspect
import json
import statistics
import sys
import time
from pathlib import Path

from agent import api
from agent.api.export import export_atif
from agent.api.knowledge import Knowledge
from agent.config import Settings
from agent.llm.library import litellm
from agent.runner.environment import describe_environment
from agent.runner.ownership import new_run_id
from agent.runner.provision import provision
from agent.sandbox import Sandbox
from agent.sandbox.network import Network
from agent.store import open_store
from agent.workspace import Origin, UserRepo


async def ready_sandbox() -> Sandbox:
    """What a run does between its start and its first command, apart from the models."""
    settings, repo, name = Settings(sandbox="docker"), await UserRepo.open(Path()), new_run_id()
    origin = Origin(open_store().folder(name) / "origin.git")
    baseline = await origin.take_baseline(repo, [])
    environment = await describe_environment(repo, settings, origin, baseline)
    network = Network("granted", [])
    place = await provision(
        name, settings, environment, origin, baseline, network, progress=lambda _: None, started=lambda: None
    )
    return place.sandbox


async def knowledge() -> Knowledge:
    return await Knowledge.of(Path())


async def seconds_for(expression: str) -> float:
    code = compile(expression, "<expression>", "eval", flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    started = time.monotonic()
    value = eval(code, globals() | {"json": json, "export_atif": export_atif})
    if inspect.isawaitable(value):
        value = await value
    seconds = time.monotonic() - started
    if isinstance(value, Sandbox):
        await value.close()
    if isinstance(value, api.RunResult) and value.status == "failed":
        sys.exit(value.summary)
    return seconds


async def main(expression: str, repeats: str) -> None:
    if "api_base" in expression:
        litellm()
    print(statistics.median([await seconds_for(expression) for _ in range(int(repeats))]))


asyncio.run(main(*sys.argv[1:]))
