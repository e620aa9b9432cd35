"""What a workflow's events add up to."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from agent.events import Event
from agent.records import Baseline
from agent.runner.state import RunState
from agent.workflow import events as e


@dataclass
class Call:
    made: e.CallMade
    made_at: int
    """This and `ended_at` are places in the order of the journal."""
    label: str | None
    phase: str | None
    last_use: tuple[int, int]
    """Sorts the calls of the latest pass first, in the order in which the script made them."""
    began: e.CallBegan | None = None
    ended: e.CallEnded | None = None
    ended_at: int = 0
    replayed: bool = False

    @property
    def id(self) -> str:
        return self.made.call

    @property
    def name(self) -> str:
        return self.label or self.made.title

    @property
    def status(self) -> str:
        return self.ended.status if self.ended else "running" if self.began else "queued"

    @property
    def built_on(self) -> list[str]:
        return self.made.built_on + (self.ended.built_on if self.ended else [])


class WorkflowState(RunState):
    def __init__(self, run_id: str, events: Iterable[Event]) -> None:
        self.script: e.ScriptRead | None = None
        self.source_last_run = ""
        self.metadata: dict[str, Any] | None = None
        self.passes = 0
        self.calls: dict[str, Call] = {}
        self.current: dict[str, Call] = {}
        """The calls of the latest pass."""
        self.log: list[str] = []
        self.other_repos: dict[str, Baseline] = {}
        self.branches: dict[str, dict[str, e.DeliveredBranch]] = {}
        self.ever_delivered: dict[tuple[str, str], e.DeliveredBranch] = {}
        self.outdated: set[tuple[str, str]] = set()
        """The repos and names of the branches that were delivered once, and that the last delivery lacked."""
        self.checked: e.ResultChecked | None = None
        self._position = 0
        super().__init__(run_id, events)

    @property
    def work_began(self) -> bool:
        return bool(self.calls)

    @property
    def awaits_approval(self) -> bool:
        return self.script is not None and not self.approved

    @property
    def result_commit(self) -> str | None:
        tips = self.checked.tips if self.checked else []
        return tips[0] if len(tips) == 1 else super().result_commit

    @property
    def branch_name(self) -> str:
        return f"agent/{self.id}"

    def apply(self, event: Event) -> None:
        super().apply(event)
        self._position += 1
        match event:
            case e.ScriptRead():
                self.script, self.approved = event, False
                self._reviewed(None)
            case e.PassBegan():
                self.passes += 1
                self.source_last_run = self.script.source if self.script else ""
                self.head, self.conclusion, self.checked = self.baseline.commit, None, None
                self.current, self.log, self.metadata = {}, [], None
            case e.Registered():
                self.metadata = event.metadata
            case e.Logged():
                self.log.append(event.text)
            case e.RepoTaken():
                self.other_repos[event.repo] = event.baseline
            case e.TreeCommitted():
                self.head = event.commit
            case e.BranchesDelivered():
                self.outdated |= {(event.repo, kept.branch) for kept in self.branches.get(event.repo, {}).values()}
                self.outdated -= {(event.repo, kept.branch) for kept in event.branches.values()}
                self.branches[event.repo] = event.branches
                self.ever_delivered |= {(event.repo, name): branch for name, branch in event.branches.items()}
            case e.ResultChecked():
                self.checked = event
            case _:
                self._follow_calls(event)

    def _follow_calls(self, event: Event) -> None:
        use = (-self.passes, self._position)
        match event:
            case e.CallMade():
                call = Call(event, self._position, event.label, event.phase, use)
                self.calls[event.call] = self.current[event.call] = call
            case e.CallReused():
                call = self.current[event.call] = self.calls[event.call]
                call.label, call.phase, call.last_use = event.label, event.phase, use
                call.replayed = call.status == "done"
                if not call.replayed:
                    call.began = None
            case e.CallBegan():
                self.calls[event.call].began = event
            case e.CallEnded():
                self.calls[event.call].ended, self.calls[event.call].ended_at = event, self._position
