"""Lending this machine to other machines' workflows."""

import asyncio
import itertools
import os
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from filelock import FileLock, Timeout

from agent.api.options import vetted
from agent.config import home, load_settings
from agent.errors import InputError
from agent.workflow.temporal.options import check_address
lazy from agent.llm import load_models
lazy from agent.sandbox import resolve_backend
lazy from agent.workflow.budget import default_concurrency
lazy from agent.workflow.temporal.service import Service
lazy from agent.workflow.temporal.worker import Worker


async def run_worker(*, say: Callable[[str], None] = lambda _: None, **options: Any) -> None:
    """Serves until SIGTERM or Ctrl-C. It takes over the process: its signals, and its AGENT_HOME."""
    settings = vetted(load_settings(None, options)[0])
    if not settings.temporal:
        raise InputError("Name the Temporal server: agent worker --temporal HOST:PORT")
    check_address(settings.temporal)

    service = await Service.connect(settings.temporal)
    backend = await resolve_backend("docker" if settings.image and settings.sandbox == "auto" else settings.sandbox)
    await load_models(settings)
    concurrency = settings.concurrency or await default_concurrency(backend)
    with _in_a_home_of_its_own():
        worker = Worker(service, settings.overridden({"sandbox": backend, "concurrency": concurrency}), say)
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            if signal.getsignal(number) != signal.SIG_IGN:
                asyncio.get_running_loop().add_signal_handler(number, worker.wind_down)
        await worker.serve()


@contextmanager
def _in_a_home_of_its_own() -> Iterator[None]:
    """A child has one id everywhere, so a worker must not share a store with a coordinator or another worker."""
    for number in itertools.count(1):
        folder = home() / "workers" / str(number)
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with suppress(Timeout):
            held = FileLock(folder / "worker.lock").acquire(timeout=0)
            break
    with held:
        os.environ["AGENT_HOME"] = str(folder)
        yield
