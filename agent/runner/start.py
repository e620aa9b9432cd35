"""Stage 1: find everything in order before anything is spent."""

import asyncio

from agent import events
from agent.errors import TicketTooLong
from agent.llm import Model, count_tokens, load_models
from agent.plan import Plan, Step
from agent.runner.groundwork import survey
from agent.runner.ownership import configure
from agent.runner.run import Run
from agent.runner.state import RunState
from agent.runner.ticket import title_of
from agent.sandbox import resolve_backend


async def start(run: Run) -> None:
    state = run.state
    await prepare(run, ["lite"] if state.started.lite else ["planner", "executor"])
    if not state.started.lite and not run.bench.provisional:
        run.checker.learn_what_is_red(run.ground.repo_checks)
    if state.started.lite and not state.plan.steps:
        step = Step(id="1", goal=title_of(state.started.ticket), success="The ticket is done.")
        run.log.record(events.PlanRevised(plan=Plan(steps=[step]), author="harness"))


async def prepare(run: Run, roles: list[str]) -> None:
    """Loads the models of these roles, surveys the repo and starts the sandbox."""
    # The models' library takes seconds to import, in a thread, and the rest is done meanwhile.
    loading, equipping = asyncio.create_task(load_models(run.state.settings)), asyncio.create_task(equip(run))
    try:
        run.models, _ = await asyncio.gather(loading, equipping)
    finally:
        loading.cancel()
        if equipping.cancel():
            await asyncio.wait([equipping])
    models: dict[str, Model] = {role: getattr(run.models, role) for role in roles}
    _check_ticket_fits(run.state.started.ticket, min(model.window for model in models.values()))
    prepared = events.Prepared(
        models={role: model.name for role, model in models.items()},
        unpriced=sorted({model.name for model in models.values() if not model.priced}),
        environment=run.ground.environment,
        repo_checks=run.ground.repo_checks,
    )
    if not run.state.prepared or prepared != run.state.prepared.model_copy(update={"at": 0, "elapsed": 0}):
        run.log.record(prepared)


async def equip(run: Run) -> None:
    state, bench = run.state, run.bench
    await run.checker.stop()
    if state.settings.sandbox == "auto":
        await _choose_backend(run)
    if baseline_due(state):
        await bench.discard()
        baseline = await bench.origin.take_baseline(bench.repo, state.settings.include)
        run.log.record(events.BaselineTaken(baseline=baseline, include=state.settings.include))
    if run.surroundings.ground:
        run.ground = run.surroundings.ground
    else:
        run.ground = await survey(bench.repo, bench.origin, state.baseline, state.settings)
        run.notice(*run.ground.notices)
    await bench.equip(run.ground)
    if not state.started.lite:
        await bench.start()


def baseline_due(state: RunState) -> bool:
    """Untracked files can be taken in until the work starts."""
    return not state.taken or (state.taken.include != state.settings.include and not state.work_began)


async def _choose_backend(run: Run) -> None:
    """The choice is kept, so that a resume finds the sandbox's disk and never changes what guards the user."""
    backend = await resolve_backend("docker" if run.state.settings.image else "auto")
    if backend != "docker":
        run.notice(f"No Docker engine answers, so the sandbox is {backend}, with this machine's own tools.")
    configure(run.log, run.state.settings.overridden({"sandbox": backend}))


def _check_ticket_fits(ticket: str, window: int) -> None:
    if (size := count_tokens(ticket)) > window // 2:
        raise TicketTooLong(
            f"The ticket has {size:,} tokens, over half of the model's window of {window:,}. "
            "Shorten it, or move the details into a file of the repo."
        )
