"""One run, from ticket to branch. Each stage reads the state to learn what is left, so resuming is running again."""

from agent.runner.course import Course
from agent.runner.delivery import deliver_branch
from agent.runner.handiwork import take_in_handiwork
from agent.runner.people import approve, settle_question
from agent.runner.result import result_of
from agent.runner.review import conclude_alone, review, review_due
from agent.runner.run import Run
from agent.runner.start import baseline_due, start
from agent.runner.step import execute


async def stages(run: Run) -> None:
    state = run.state
    await settle_question(run)
    await start(run)
    await take_in_handiwork(run)
    while not state.conclusion:
        if review_due(run):
            await review(run)  # the first review makes the plan, and the last checks the tree to be delivered
        elif not state.approved:
            await approve(run)
        elif run.bench.provisional or baseline_due(state):
            await start(run)  # again, since approval lets in the repo's setup and untracked files
        elif state.plan.unfinished and not state.failed_step:
            await execute(run, state.plan.unfinished[0])  # which checks the step, and closes or fails it
        else:
            await conclude_alone(run)


TICKET = Course(stages, deliver_branch, result_of)
