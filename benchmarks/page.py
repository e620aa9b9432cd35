"""How fast the local page opens large runs, and how soon it shows a new event: `python -m benchmarks.page`.

The runs are made-up events in a scratch store. The server is the real `agent ui`, and the browser is Chromium.
"""

import json
import os
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from playwright.sync_api import Page, sync_playwright

from agent import events
from agent.config import Settings
from agent.plan import Plan, Step
from agent.records import Baseline, Checkpoint, ToolCall, Usage
from agent.runner.ownership import create, new_run_id, owning, record_halt
from agent.runner.result import result_of
from agent.runner.state import RunState
from agent.store import RunLog, open_store
from agent.workflow import events as journal

TURNS_A_STEP = 50
CHILDREN_AT_WORK = 8
REPEATS = 5
COMMIT = "0" * 40
OUTPUT = "exit_code: 0\n" + "a line of output, of the length that such lines have\n" * 40
LAYERS = {"system": 900, "brief": 500, "ticket": 200, "plan": 700, "summaries": 1500}


@contextmanager
def at_work(kind: str, ticket: str, parent: str | None = None) -> Iterator[tuple[RunLog, RunState]]:
    with owning(open_store(), new_run_id(), RunState) as (log, state):
        started = events.RunStarted(ticket=ticket, repo="/example", origin="origin.git", parent=parent)
        baseline = events.BaselineTaken(baseline=Baseline(head=COMMIT, commit=COMMIT))
        create(log, kind, started, Settings(), baseline, events.Resumed())
        yield log, state


def open_conversation(log: RunLog, number: int, step: str | None = None) -> None:
    log.record(
        events.ConversationOpened(
            conversation=number, role="executor", step=step, system="s" * 3600, prompt=["p" * 12_000], layers=LAYERS
        )
    )


def take_turn(log: RunLog, conversation: int, turn: int) -> None:
    call = ToolCall(id=f"call-{turn}", name="shell", arguments=json.dumps({"command": f"cat module_{turn}.py"}))
    size = 4000 + 500 * (turn % TURNS_A_STEP)
    message = {"role": "assistant", "reasoning_content": "r" * 1000, "tool_calls": [call.model_dump()]}
    usage = Usage(input_tokens=size, output_tokens=300, cost_usd=0.004)
    log.record(
        events.Replied(
            conversation=conversation, model="none", message=message, calls=[call], usage=usage, context_tokens=size
        )
    )
    log.record(events.ToolAnswered(conversation=conversation, call_id=call.id, tool="shell", text=OUTPUT))


def fill_run(log: RunLog, turns: int, turns_a_step: int = TURNS_A_STEP) -> int:
    """Leaves the last step under way, and returns its conversation."""
    firsts = range(0, turns, turns_a_step)
    steps = [Step(id=str(n), goal=f"Port part {n}", success="Its tests pass.") for n in range(1, len(firsts) + 1)]
    with log.store.transaction():
        log.record(events.PlanRevised(plan=Plan(steps=steps), author="planner"))
        log.record(events.Approved())
        for step, first in zip(steps, firsts, strict=True):
            log.record(events.StepStarted(step=step.id))
            open_conversation(log, int(step.id), step.id)
            for turn in range(first, min(turns, first + turns_a_step)):
                take_turn(log, int(step.id), turn)
            if step is not steps[-1]:
                log.record(events.StepClosed(step=step.id, summary="Ported.", checkpoint=Checkpoint(commit=COMMIT)))
    return len(steps)


def fill_workflow(log: RunLog, children: int, owners: ExitStack) -> RunLog:
    """Leaves the last few children at work, and returns the log of one of them."""
    log.record(journal.ScriptRead(path="/example/workflow.py", source="pass\n"))
    log.record(events.Approved())
    log.record(journal.PassBegan())
    log.record(journal.Registered(metadata={"name": "port", "phases": [{"title": "port", "count": children}]}))
    for number in range(children):
        with ExitStack() as owner, log.store.transaction():
            child, state = owner.enter_context(at_work("run", f"Port module {number}", log.run_id))
            log.record(
                journal.CallMade(call=child.run_id, key=str(number), title=f"Port module {number}", phase="port")
            )
            log.record(journal.CallBegan(call=child.run_id))
            open_conversation(child, 1)
            take_turn(child, 1, 0)
            if number < children - CHILDREN_AT_WORK:
                child.record(events.Concluded(status="done", summary="Ported."))
                record_halt(child, events.Halted(status="done"), lambda state=state: result_of(state))
                log.record(journal.CallEnded(call=child.run_id, status="done"))
                log.record(journal.Logged(text=f"Module {number} is ported."))
            else:
                owners.push(owner.pop_all())
    return child


@contextmanager
def served() -> Iterator[str]:
    command = [sys.executable, "-P", "-m", "agent", "ui"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as process:
        try:
            assert process.stdout
            yield process.stdout.readline().strip()
        finally:
            process.send_signal(signal.SIGINT)


def seconds_to_open(page: Page, url: str, run_id: str) -> float:
    """From another of the server's pages, though not from the list, which would read the run ahead of time."""
    page.goto(page_of(url, "none"))
    started = time.monotonic()
    page.goto(page_of(url, run_id))
    page.locator("#turn-count").wait_for()
    return time.monotonic() - started


def seconds_to_show_a_turn(page: Page, log: RunLog, conversation: int) -> float:
    shown = page.locator("#turn-count").inner_text()
    started = time.monotonic()
    take_turn(log, conversation, 0)
    # Polled from here, since the page's policy lets no script of ours wait inside it.
    while page.locator("#turn-count").inner_text() == shown:
        time.sleep(0.005)
    return time.monotonic() - started


def measure(turns: int = 5000, children: int = 1000) -> dict[str, dict[str, float]]:
    """Uses the store under AGENT_HOME. The first opening of each run is by a server that has not read it yet."""
    with ExitStack() as stack:
        cases = {}
        for size in (10, 10, turns):  # The first only warms up the browser and the templates.
            log, _ = stack.enter_context(at_work("run", "Port the modules"))
            cases[f"run of {size:,} turns" if cases else "warm-up"] = log.run_id, log, fill_run(log, size)
        for size in (10, children):
            log, _ = stack.enter_context(at_work("workflow", "Port the modules"))
            cases[f"workflow of {size:,} children"] = log.run_id, fill_workflow(log, size, stack), 1
        url = stack.enter_context(served())
        browser = stack.enter_context(sync_playwright()).chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page()
        figures = {}
        for name, (run_id, writer, conversation) in cases.items():
            first, *again = (seconds_to_open(page, url, run_id) for _ in range(1 + REPEATS))
            delays = [seconds_to_show_a_turn(page, writer, conversation) for _ in range(REPEATS)]
            figures[name] = {"first": first, "again": statistics.median(again), "slowest event": max(delays)}
        del figures["warm-up"]
        return figures


def page_of(url: str, run_id: str) -> str:
    return url.replace("/?", f"/runs/{run_id}?")


def main() -> None:
    with tempfile.TemporaryDirectory(prefix="longleash-page-") as home:
        os.environ["AGENT_HOME"] = home
        figures = measure()
    print("| Page | First opening | Opening again | New event, slowest of five |\n|---|---|---|---|")
    for name, seconds in figures.items():
        print(f"| {name} | " + " | ".join(f"{value:.2f} s" for value in seconds.values()) + " |")
    print(f"\n{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    main()
