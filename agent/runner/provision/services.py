"""Programs that run beside the agent, such as a database. They end with the sandbox, so each start starts them."""

import asyncio
import time
from collections.abc import Mapping

from agent.config import Service
from agent.masking import Masker
from agent.sandbox import CommandResult, Sandbox, observe_output

FIRST_PAUSE, LONGEST_PAUSE = 0.05, 1.0
SHOWN = 1500


async def start_services(sandbox: Sandbox, services: Mapping[str, Service], mask: Masker) -> list[str]:
    """Starts them in order, as one may need another, and returns what went wrong."""
    problems = []
    for name, service in services.items():
        if problem := await start(sandbox, service, mask):
            problems.append(f"The service {name} {problem}")
    return problems


async def start(sandbox: Sandbox, service: Service, mask: Masker) -> str | None:
    job = (await sandbox.run(service.command, cwd=sandbox.repo_dir, background=True)).job
    deadline, pause = time.monotonic() + service.timeout, FIRST_PAUSE
    ended: CommandResult | None = None
    while True:
        check = await sandbox.run(service.ready, cwd=sandbox.repo_dir, timeout=max(deadline - time.monotonic(), 1))
        if check.exit_code == 0:
            return None
        if time.monotonic() >= deadline:
            said = observe_output(check.output, mask, SHOWN).strip()
            return f"was not ready after {service.timeout:g} s. `{service.ready}` printed: {said or 'nothing'}"
        if ended:
            await asyncio.sleep(pause)
        elif not (waited := await sandbox.run(f"wait-job {job}", timeout=pause)).timed_out:
            # A command that exits 0 has usually left a daemon behind, which may yet come up.
            ended = waited
            if ended.exit_code:
                return f"exited with {ended.exit_code}: {observe_output(ended.output, mask, SHOWN).strip()}"
        pause = min(pause * 2, LONGEST_PAUSE)
