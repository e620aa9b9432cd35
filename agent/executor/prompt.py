"""What the executor sees. No turn of an earlier step is in it, and the current step comes last."""

from collections.abc import Sequence

from agent.llm import clip_tokens
from agent.memory.briefing import Briefing
from agent.memory.layers import Block, Opening, opening
from agent.plan import Plan, Step
from agent.templates import render

PAGE = 10
LOOK_AHEAD = 3


def step_opening(
    briefing: Briefing, step: Step, checks: Sequence[str], knowledge: str, situation: str, *, lite: bool
) -> Opening:
    return _opening(
        briefing,
        Block("plan", "Plan", plan_outline(briefing.plan, step, briefing.shares.plan)),
        [
            Block("knowledge", "The user's standing instructions for this step", knowledge),
            Block("working", "Before you start", clip_tokens(situation, briefing.shares.news)),
            Block(
                "plan",
                "Your task" if lite else f"Your task: step {step.id}",
                render("executor/step.md", step=step, checks=checks, lite=lite),
            ),
        ],
        lite=lite,
    )


def investigation_opening(briefing: Briefing, question: str) -> Opening:
    heading = "Your task: answer this in the summary of `finish_step`. Any change to the files is thrown away"
    return _opening(briefing, Block("plan", "", ""), [Block("plan", heading, question)], lite=False)


def _opening(briefing: Briefing, plan: Block, task: list[Block], *, lite: bool) -> Opening:
    return opening(
        [Block("system", "", render("executor/system.md", lite=lite))],
        [briefing.repo_block, briefing.ticket_block, briefing.knowledge_block],
        [
            briefing.messages_block,
            plan,
            briefing.summaries_block,
            briefing.notes_block,
            briefing.hand_over_block,
            *task,
        ],
    )


def plan_outline(plan: Plan, current: Step, share: int) -> str:
    """A page of goals. It has no statuses and turns only every ten steps, so it rarely breaks a cached prefix."""
    if len(plan.steps) == 1:
        return ""
    first = [step.id for step in plan.steps].index(current.id) // PAGE * PAGE
    page = plan.steps[first : first + PAGE + LOOK_AHEAD]
    lines = [f"{step.id}. {clip_tokens(step.goal, min(40, share // len(page)))}" for step in page]
    later = len(plan.steps) - first - len(page)
    return "\n".join([f"({first} earlier steps)"] * bool(first) + lines + [f"({later} later steps)"] * bool(later))
