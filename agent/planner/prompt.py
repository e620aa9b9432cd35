"""What the planner sees: the ticket, the plan through a window, the summaries, and what just happened."""

from dataclasses import dataclass

from agent.events import StepFailed, Verified
from agent.llm import clip_tokens, count_tokens
from agent.memory.briefing import Briefing
from agent.memory.layers import Block, Opening, opening
from agent.memory.summaries import outgrown
from agent.plan import START, Plan, Step
from agent.templates import render

SHOWN_STEPS = 20
CHARACTERS_A_TOKEN = 3


@dataclass(frozen=True)
class News:
    """Why the planner is called."""

    failure: StepFailed | None = None
    draft_files: str = ""
    verification: Verified | None = None
    proves_nothing: bool = False
    rests_on_new_files: bool = False
    message: bool = False
    replan: bool = False
    stumbled: bool = False
    guesses: str = ""

    def text(self, briefing: Briefing) -> str:
        results = self.failure.results if self.failure else self.verification.results if self.verification else []
        tail = CHARACTERS_A_TOKEN * briefing.shares.news // (1 + sum(not result.passed for result in results))
        done = briefing.plan.done
        return render(
            "planner/news.md",
            news=self,
            clip=lambda output: output[-tail:],
            has_plan=bool(briefing.plan.steps),
            last_done=done[-1].id if done else START,
            has_summaries=len(briefing.memory.summaries) > 2,
            compress=not self.verification and outgrown(briefing.memory, briefing.shares.summaries),
        )


def planner_opening(briefing: Briefing, news: News) -> Opening:
    return opening(
        [Block("system", "", render("planner/system.md")), briefing.knowledge_block],
        [briefing.repo_block, briefing.ticket_block],
        [
            briefing.messages_block,
            briefing.summaries_block,
            briefing.notes_block,
            Block("plan", "Plan", plan_window(briefing.plan, briefing.shares.plan)),
            briefing.hand_over_block,
            Block("working", "Now", news.text(briefing)),
        ],
    )


def plan_window(plan: Plan, share: int) -> str:
    done = plan.done
    lines = [f"Steps done: {len(done)}, up to step {done[-1].id}."] if done else []
    for place, step in enumerate(plan.unfinished):
        text = _step_text(step)
        share -= count_tokens(text)
        if place and (share < 0 or place == SHOWN_STEPS):
            hidden = len(plan.unfinished) - place
            lines.append(f'{hidden} more are not shown. If you revise, keep them with keep_from="{step.id}".')
            break
        lines.append(text if share >= 0 else clip_tokens(text, share + count_tokens(text)))
    if plan.checks:
        lines.append(f"Final checks: {plan.checks}")
    if plan.hosts:
        lines.append(f"Hosts: {plan.hosts}")
    return "\n".join(lines)


def _step_text(step: Step) -> str:
    owner = ", the user's own: leave it as it is" if step.pinned and step.status == "pending" else ""
    checks = f" | checks: {step.checks}" if step.checks else ""
    return f"{step.id} ({step.status}{owner}): {step.goal} | success: {step.success}{checks}"
