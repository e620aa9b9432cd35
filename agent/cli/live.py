"""A run as it works, on stderr: a line for each thing that happens, over a status line if there is a terminal."""

import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Self

lazy from rich.console import Console
lazy from rich.status import Status

from agent import events
from agent.cli.common import printable
from agent.cli.narration import Line, narrate
from agent.records import Usage
from agent.runner import figures
from agent.runner.state import RunState
from agent.workflow.result import workflow_result
from agent.workflow.state import WorkflowState


class LiveView:
    def __init__(self) -> None:
        self.run_id: str | None = None
        """Set once a run works in this process."""
        self.attended = self.prompted = False
        self._spent, self._turns, self._doing = Usage(), 0, "Starting"
        self._status: Status | None = None
        if sys.stderr.isatty():
            self._status = Console(stderr=True, highlight=False, soft_wrap=True).status("Starting")

    def __enter__(self) -> Self:
        if self._status:
            self._status.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._status:
            self._status.stop()

    @contextmanager
    def paused(self) -> Iterator[None]:
        self.prompted = True
        self.__exit__()
        try:
            yield
        finally:
            self.__enter__()

    def show(self, state: RunState, event: events.Event) -> None:
        if isinstance(event, events.Replied):
            self._spent, self._turns = self._spent + event.usage, self._turns + 1
        if state.started.parent:
            if isinstance(event, events.Asked):
                self.print(Line(f'{state.id} asks: {event.question}\n  agent resume {state.id} --answer "…"', "yellow"))
        else:
            self._follow(state, event)
        if self._status:
            self._status.update(f"{self._doing} · turn {self._turns} · {figures.spending(self._spent)}")

    def _follow(self, state: RunState, event: events.Event) -> None:
        if isinstance(event, events.Resumed):
            so_far = workflow_result(state) if self._status and isinstance(state, WorkflowState) else state
            self.run_id, self._spent, self._turns = state.id, so_far.usage, so_far.turns
        # The person at the terminal gets proposals and questions with their prompt.
        seen = self.prompted and isinstance(event, events.Approved | events.Halted)
        if not seen and not (self.attended and isinstance(event, events.Asked)):
            for line in narrate(state, event):
                self.print(line)
        if self._status:
            self._doing = _doing(state)

    def progress(self, text: str) -> None:
        self.print(Line(text, "dim"))

    def print(self, line: Line) -> None:
        # A closed pipe or terminal must not cost the run.
        with suppress(OSError):
            if self._status:
                self._status.console.print(printable(line.text), style=line.style, markup=False, emoji=False)
            else:
                print(printable(line.text), file=sys.stderr)


def _doing(state: RunState) -> str:
    if isinstance(state, WorkflowState):
        counts = Counter(call.status for call in state.current.values())
        return ", ".join(f"{count} {status}" for status, count in counts.items()) or "Starting"
    return f"Step {len(state.plan.done) + 1} of {len(state.plan.steps)}" if state.attempt else "Planner"
