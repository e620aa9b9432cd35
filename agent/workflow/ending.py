"""How a workflow whose script has ended is judged."""

from collections import Counter

from agent import events
from agent.llm.schemas import violations
from agent.records import Check
from agent.runner.run import Run
from agent.workflow.coordinator import Ending
from agent.workflow.events import ResultChecked
from agent.workflow.state import WorkflowState


async def conclude(run: Run, state: WorkflowState, ending: Ending) -> None:
    problems = [f"The script failed:\n{ending.error}"] if ending.error else []
    if ending.dropped:
        problems.append(f"{ending.dropped} of the items were dropped. Resuming runs only their calls again.")
    checked = run.log.record(await _check_result(run, state, with_users_checks=not ending.error))
    if failed := sorted({result.command for result in checked.results if not result.passed}):
        problems.append(f"These checks fail: {'; '.join(failed)}.")
    schema = state.settings.output_schema
    if not problems and schema is not None and (wrong := violations(schema, ending.output)):
        problems.append(f"What `main()` returned does not fit the schema: {'; '.join(wrong)}")
    summary = " ".join([tally(state), *problems])
    run.log.record(events.Concluded(status="failed" if problems else "done", summary=summary, output=ending.output))


def tally(state: WorkflowState) -> str:
    calls = state.current.values()
    counts, replayed = Counter(call.status for call in calls), sum(call.replayed for call in calls)
    words = f"{counts['done']} of {len(calls)} calls done" + f", {counts['failed']} failed" * bool(counts["failed"])
    return f"{words} ({replayed} replayed, {len(calls) - replayed} new)." if state.passes > 1 else f"{words}."


async def _check_result(run: Run, state: WorkflowState, *, with_users_checks: bool) -> ResultChecked:
    """The result is the branches that no other contains. Verified means that checks passed on each of those."""
    origin = run.bench.origin
    commits = sorted(set((await origin.branches()).values()))
    tips = (await origin.private.git.text("merge-base", "--independent", *commits)).split() if commits else []
    if with_users_checks and state.settings.checks:
        checks = [Check(command=command, source="user") for command in state.settings.checks]
        results = [result for tip in tips or [state.head] for result in await run.checker.check_commit(checks, tip)]
        return ResultChecked(verified=all(result.passed for result in results), results=results, tips=tips)
    verified = [call.ended.traces.commit for call in state.current.values() if call.ended and call.ended.verified]
    trees = (
        await origin.private.git.text("rev-parse", *(f"{c}^{{tree}}" for c in [*tips, *filter(None, verified)]))
    ).split()
    return ResultChecked(verified=bool(tips) and set(trees[: len(tips)]) <= set(trees[len(tips) :]), tips=tips)
