"""Runs that outlive the process that started them."""

import asyncio
import subprocess
import sys
import threading

from agent import events
from agent.api.viewing import status
from agent.errors import InputError
from agent.runner.result import RunResult
from agent.store import Store

POLL_SECONDS = 0.05
BAD_INPUT = 2


async def detach(store: Store, run_id: str, *, plan_only: bool = False) -> RunResult:
    """Resumes the run in a process of its own, and returns once that has found its set-up in order."""
    past = store.events_after(run_id, 0, without=[events.Replied, events.ToolAnswered, events.ConversationOpened])
    position = past[-1][0]
    sign = events.Resumed if any(isinstance(event, events.Prepared) for _, event in past) else events.Prepared
    output = store.folder(run_id) / "detached.log"
    output.parent.mkdir(parents=True, exist_ok=True)
    with output.open("wb") as stream:
        # -P, or a folder named `agent` in the user's repo would be what runs.
        command = [sys.executable, "-P", "-m", "agent", "resume", run_id, *["--plan-only"] * plan_only]
        process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=stream, stderr=stream, start_new_session=True
        )
    # Reaped by a thread that does not hold this process open.
    threading.Thread(target=process.wait, daemon=True).start()
    while process.returncode is None:
        if any(isinstance(event, sign) for _, event in store.events_after(run_id, position)):
            break
        await asyncio.sleep(POLL_SECONDS)
    if process.returncode == BAD_INPUT:
        raise InputError(output.read_text(errors="replace").rpartition("Error: ")[2].strip())
    return status(run_id)
