"""A workflow from script to branches. It shares its start, its approval and its way of halting with any run."""

from contextlib import suppress

from agent import events
from agent.errors import AgentError
from agent.runner.course import Course
from agent.runner.ownership import configure
from agent.runner.people import approve, settle_question
from agent.runner.run import Run
from agent.runner.start import baseline_due, equip, prepare
from agent.sandbox import discard_sandbox
from agent.workflow.authoring import write_script
from agent.workflow.branches import deliver_branches
from agent.workflow.budget import default_concurrency
from agent.workflow.coordinator import Coordinator
from agent.workflow.ending import conclude
from agent.workflow.events import PassBegan
from agent.workflow.link import running
from agent.workflow.result import workflow_result
from agent.workflow.state import WorkflowState
lazy from agent.workflow.temporal.fleet import Fleet, fleet_for


async def stages(run: Run) -> None:
    state = run.state
    assert isinstance(state, WorkflowState)
    if not state.settings.temporal:
        return await stages_with(run, state, None)
    async with fleet_for(run, state) as fleet:
        return await stages_with(run, state, fleet)


async def stages_with(run: Run, state: WorkflowState, fleet: Fleet | None) -> None:
    await settle_question(run)
    await start(run, state)
    while not state.approved:
        if state.script is None or state.reviewed_messages < len(state.messages):
            await write_script(run, state)
        elif state.settings.trust_workflows and not run.surroundings.plan_only:
            run.log.record(events.Approved())
        else:
            await approve(run)
    if run.bench.provisional or baseline_due(state):
        await equip(run)  # again, since approval lets in the repo's setup and untracked files
    await play(run, state, fleet)


async def start(run: Run, state: WorkflowState) -> None:
    if state.passes:
        await run.bench.discard()  # Each pass starts on the starting tree, with nothing of the last one's.
    # A pass that only replays needs no model, and is spared the library's import.
    await (equip(run) if state.passes else prepare(run, ["planner", "executor", "lite"]))
    if state.settings.concurrency is None:
        concurrency = await default_concurrency(state.settings.sandbox)
        configure(run.log, state.settings.overridden({"concurrency": concurrency}))


async def play(run: Run, state: WorkflowState, fleet: Fleet | None) -> None:
    assert state.script
    run.bench.traffic.update_grants()
    run.log.record(PassBegan())
    sandbox = await run.bench.enter("script")
    async with running(state.script, sandbox, state.started) as link:
        coordinator = Coordinator(run, state, link)
        coordinator.children.fleet = fleet
        await coordinator.children.branches.clear()
        ending = await coordinator.play()
    await coordinator.children.tree.finish()
    await conclude(run, state, ending)
    if ending.error is None:
        for call in [call for call in state.calls.values() if call.began and not call.ended]:
            with suppress(AgentError):
                await discard_sandbox(call.id)


WORKFLOW = Course(stages, deliver_branches, workflow_result)
