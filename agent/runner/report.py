"""The report: Markdown that is fit to paste into a pull request."""

import re
import shlex
from collections import defaultdict
from functools import partial

from agent.config import home
from agent.records import Check, CheckResult
from agent.runner import figures
from agent.runner.evidence import (
    could_not_run,
    dropped_checks,
    final_results,
    old_failures,
    proves_nothing,
    rests_on_new_files,
    retired,
)
from agent.runner.markdown import cell, code, fenced, some, verdict
from agent.runner.result import RunResult
from agent.runner.state import RunState
from agent.runner.ticket import title_of
from agent.runner.usage import usage_by_role
from agent.templates import render


def report(state: RunState, result: RunResult) -> str:
    verification = state.verification
    models = state.prepared.models if state.prepared else {}
    screenshots = f"runs/{state.id}/screenshots"
    text = render(
        "runner/report.md",
        state=state,
        result=result,
        verdict=verdict(result),
        verification=verification,
        results=final_results(state),
        proves_nothing=proves_nothing(state),
        rests_on_new_files=rests_on_new_files(state),
        could_not_run=could_not_run(state),
        dropped=dropped_checks(state),
        untracked=state.baseline.untracked if state.taken else [],
        refused=state.refused - state.contacted,
        screenshots=f"$AGENT_HOME/{screenshots}" if (home() / screenshots).exists() else None,
        left_out=_left_out(state),
        suggestion=_suggestion(state),
        spent=figures.spending(state.usage),
        worked=figures.duration(state.elapsed),
        by_role={
            role: (models.get(role) or models.get("executor") or models.get("lite"), figures.spending(usage))
            for role, usage in usage_by_role(state).items()
        },
        scripted=any(name.startswith("script:") for name in models.values()),
        on_old_source=partial(on_old_source, state),
        outcome=partial(outcome, state),
        code=code,
        cell=cell,
        fenced=fenced,
        some=some,
        source=_source,
        files=figures.name_changes,
        line=lambda goal: title_of(goal, 200),
    )
    return text + "\n"


def on_old_source(state: RunState, checked: CheckResult) -> str:
    """For a cell of a table."""
    if failure := old_failures(state).get(checked.command):
        lacking = f", **but names the new {', '.join(map(cell, failure.new_files))}**" if failure.new_files else ""
        return f"fails{lacking}: {cell(failure.reason)}"
    passes = state.verification.on_old_source.get(checked.command) if state.verification else None
    return "not run" if passes is None else "passes" if passes else "fails"


def outcome(state: RunState, checked: CheckResult) -> str:
    if checked.passed or checked.excused:
        return "passes" if checked.passed else "fails, as it did before the run"
    return "fails; outdated, says the planner" if retired(state, checked) else "**fails**"


def _source(check: Check) -> str:
    names = {"user": "you", "declared": "agent.toml", "detected": f"the repo's {check.kind}", "plan": "the plan"}
    return names.get(check.source, "a step")


def _left_out(state: RunState) -> dict[str, list[str]]:
    reasons = {path: why for closed in state.closed.values() for path, why in closed.checkpoint.left_out.items()}
    grouped = defaultdict(list)
    for path, reason in reasons.items():
        grouped[reason].append(path)
    return grouped


def _suggestion(state: RunState) -> str:
    """The agent never writes knowledge, so this is a command for the user to run or not."""
    lesson = state.conclusion.lesson if state.conclusion and state.stumbled else None
    if not lesson:
        return ""
    key = "_".join(re.findall(r"[^\W_]+", lesson.lower())[:4]) or "lesson"
    return shlex.join(["agent", "knowledge", "add", "--", key, " ".join(lesson.split())])
