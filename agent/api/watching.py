"""Runs for a view that stays open: each event is read once, however often the view asks."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from agent import events
from agent.api.viewing import WORKFLOW, state_class, status
from agent.plan import Step
from agent.records import Checkpoint, CheckResult, ToolCall
from agent.runner.result import RunResult, result_of
from agent.store import RunRow, Store, is_owned, open_store
from agent.workflow.result import workflow_result
from agent.workflow.state import WorkflowState
lazy from agent.runner.report import report
lazy from agent.workflow.report import workflow_report

MOST_WATCHED = 256


class Point(NamedTuple):
    """One request to a model."""

    conversation: int
    context_tokens: int
    cost_so_far: float


@dataclass
class Try:
    """The latest attempt at a step, which the plan may since have dropped."""

    step: Step
    base: str
    results: list[CheckResult] = field(default_factory=list)
    checkpoint: Checkpoint | None = None
    failure: str = ""


class Watched:
    def __init__(self, store: Store, row: RunRow) -> None:
        self.store, self.row = store, row
        self.state = state_class(row.kind)(row.id, [])
        self.at_work = False
        self.position = 0
        self.landmark = 0
        """The position of the latest event that is not part of a conversation."""
        self.points: list[Point] = []
        self.tries: dict[str, Try] = {}
        self.positions: dict[str | None, int] = {}
        """Of each step's latest event. None stands for the planning."""
        self.latest_call: ToolCall | None = None

    def catch_up(self, row: RunRow) -> None:
        # Ownership first: a run that halts in between then shows as halted, and not as killed.
        self.row, self.at_work = row, row.result is None and is_owned(self.store, row.id)
        if not self.position:  # Tool results are most of a run's bulk, and add nothing to its state.
            self._take(self.store.events_after(row.id, 0, without=[events.ToolAnswered]))
        self._take(self.store.events_after(row.id, self.position))

    def result(self) -> RunResult:
        if isinstance(self.state, WorkflowState):
            return workflow_result(self.state, owned=self.at_work)
        return result_of(self.state, owned=self.at_work)

    def report(self) -> str:
        if isinstance(self.state, WorkflowState):
            return workflow_report(self.state, workflow_result(self.state, owned=self.at_work))
        return report(self.state, self.result())

    def mark(self) -> Hashable:
        """Differs whenever the run, or a child of it that is under way, has moved on."""
        calls = self.state.current.values() if isinstance(self.state, WorkflowState) else ()
        under_way = {call.id for call in calls if call.began and not call.ended}
        children = [row for row in self.store.runs(self.row.id) if row.id in under_way] if under_way else []
        return self.position, self.at_work, tuple(_mark_of(child) for child in children)

    def _take(self, recorded: list[tuple[int, events.Event]]) -> None:
        for position, event in recorded:
            self.position = position
            self.state.apply(event)
            if isinstance(event, events.ConversationEvent):
                self._note_turn(event)
            else:
                self.landmark = position
                self._note_step(event)

    def _note_turn(self, event: events.ConversationEvent) -> None:
        self.positions[self.state.talks[event.conversation].step] = self.position
        if isinstance(event, events.Replied):
            self.points.append(Point(event.conversation, event.context_tokens, self.state.known_cost))
            self.latest_call = event.calls[-1] if event.calls else None

    def _note_step(self, event: events.Event) -> None:
        match event:
            case events.StepStarted() if attempt := self.state.attempt:
                self.tries[event.step], self.latest_call = Try(attempt.step, self.state.head), None
            case events.StepChecked():
                self.tries[event.step].results = event.results
            case events.StepClosed():
                self.tries[event.step].checkpoint = event.checkpoint
            case events.StepFailed():
                tried = self.tries[event.step]
                tried.checkpoint, tried.failure = event.draft, event.reason
                tried.results = event.results or tried.results


class Listed(NamedTuple):
    result: RunResult
    is_workflow: bool
    needs_person: bool


def watch(run_id: str) -> Watched:
    """The run as it stands now."""
    return _watch(open_store().find(run_id))


def listing() -> list[Listed]:
    """Those that wait for a person first, and then the newest."""
    return sorted(map(_listed, open_store().runs()), key=lambda listed: not listed.needs_person)


def listing_mark() -> Hashable:
    return tuple(_mark_of(row) for row in open_store().runs())


def _listed(row: RunRow) -> Listed:
    if row.result:
        result, prompting = status(row.id), False
    else:
        watched = _watch(row)
        # At a terminal's approval prompt a run is still at work.
        result, prompting = watched.result(), watched.at_work and watched.state.awaits_approval
    return Listed(result, row.kind == WORKFLOW, prompting or result.status == "waiting" or bool(result.question))


def _mark_of(row: RunRow) -> Hashable:
    return row.result or _watch(row).mark()


def _watch(row: RunRow) -> Watched:
    watched = _kept(open_store(), row._replace(result=None))
    watched.catch_up(row)
    return watched


_kept = lru_cache(maxsize=MOST_WATCHED)(Watched)
