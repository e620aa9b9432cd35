"""The workflow script that runs a batch."""

from collections.abc import Sequence
from typing import Any

from agent.errors import InputError
from agent.files import LARGEST_FILE
from agent.integrations.batch.tasks import Task

SCRIPT = '''\
"""Written by `agent batch`, which writes it anew each time."""

import asyncio

CALLS = [
{calls}]


async def main():
    await register_workflow({{"name": {name!r}, "phases": [{{"title": "tasks", "count": len(CALLS)}}]}})
    # A call fetches its image at once, so only the next few are made ahead.
    ahead = asyncio.Semaphore({ahead})

    async def attempt(call):
        async with ahead:
            try:
                await agent(phase="tasks", **call)
            except (WorkflowAgentError, ValueError) as error:
                log(f"{{call['label']}}: {{error}}")

    await pipeline(CALLS, attempt)


asyncio.run(main())
'''


def call_for(task: Task, checks: Sequence[str]) -> dict[str, Any]:
    return {"prompt": task.ticket, "label": task.id, "checks": list(checks), "repos": [task.id] if task.repo else []}


def script_for(name: str, calls: Sequence[dict[str, Any]], concurrency: int) -> str:
    source = SCRIPT.format(name=name, calls="".join(f"    {call!r},\n" for call in calls), ahead=concurrency + 2)
    if len(source.encode()) > LARGEST_FILE:
        raise InputError(f"A batch takes {LARGEST_FILE // 10**6} MB of tickets at a time. Choose some with --only.")
    return source
