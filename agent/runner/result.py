"""A run in one object, for `--json` and for Python."""

from typing import Any

from agent.events import OriginalTests, Status
from agent.records import Record, Usage
from agent.runner.evidence import could_not_run, is_verified, original_tests
from agent.runner.state import RunState
from agent.runner.ticket import title_of

EXIT_CODES: dict[Status, int] = {"done": 0, "running": 0, "failed": 1, "waiting": 3, "stopped": 3}


class RunResult(Record):
    run_id: str
    status: Status
    verified: bool = False
    original_tests: OriginalTests = "not_run"
    branch: str | None = None
    summary: str = ""
    output: Any = None
    question: str | None = None
    usage: Usage = Usage()
    pull_request: str | None = None
    turns: int = 0
    has_changes: bool = False
    title: str = ""
    repo: str = ""
    created: float = 0
    strict: bool = False
    could_not_run: list[str] = []
    """The checks that the sandbox lacked the tools for."""

    @property
    def exit_code(self) -> int:
        if self.strict and self.status == "done" and (not self.verified or self.original_tests == "failed"):
            return 1
        return EXIT_CODES[self.status]


def result_of(state: RunState, *, owned: bool = True) -> RunResult:
    """A run that has neither halted nor an owner was killed."""
    if state.reopened:
        status: Status = "stopped"
        reason = "It has been given more to do."
    elif state.halted:
        status, reason = state.halted.status, state.halted.reason
    elif owned and state.question:
        status, reason = "waiting", state.question.question
    else:
        status, reason = ("running", "") if owned else ("stopped", "Its process ended before the run did.")
    conclusion = state.conclusion if status in ("done", "failed") else None
    return RunResult(
        run_id=state.id,
        status=status,
        verified=conclusion is not None and is_verified(state),
        original_tests=original_tests(state),
        could_not_run=could_not_run(state),
        branch=state.delivered.branch if state.delivered else None,
        summary=conclusion.summary if conclusion else reason,
        output=conclusion.output if conclusion else None,
        question=state.question.question if state.question else None,
        usage=state.usage,
        pull_request=state.pull_request,
        turns=state.turns,
        has_changes=state.has_commits,
        title=title_of(state.started.ticket),
        repo=state.started.repo,
        created=state.started.at,
        strict=state.settings.strict,
    )
