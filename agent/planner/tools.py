"""The planner's tools. Each is a decision, which the runner carries out."""

import re
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from agent.config import Text, Texts
from agent.decisions import AskUser, Conclude
from agent.llm import Tool
from agent.plan import MOST_STEPS, Step

WORKFLOW = (
    "In place of a plan, have a script fan the work out to many agents. Use it if the ticket asks for that, or if a "
    "skill marked as a workflow fits. A CI workflow is just a file to edit."
)


class Arguments(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)


class ProposedStep(Arguments):
    id: str | None = None
    goal: Text
    success: Text
    checks: Texts = []

    def as_step(self) -> Step:
        step_id = re.sub(r"[^\w.-]+", "-", self.id or "")[:40]
        return Step(id=step_id, goal=self.goal, success=self.success, checks=self.checks)


class SubmitPlan(Arguments):
    steps: list[ProposedStep] = Field(max_length=MOST_STEPS)
    checks: Texts | None = Field(None, description="Run once more on the final tree")
    hosts: Texts | None = Field(None, description="Hosts that the work must reach; the user grants them")
    rollback_to: str | None = Field(None, description='Undo all after this done step, or "start"')
    keep_from: str | None = Field(None, description="Keep this pending step and all after it, behind yours")
    guesses: Texts = []
    digest: str | None = None


class Proceed(Arguments):
    order: list[str] = Field([], description="Ids of unfinished steps to do first, in this order")
    digest: str | None = None


class Investigate(Arguments):
    question: Text


class UseWorkflow(Arguments):
    pass


class Conclusion(Conclude):
    outdated: Texts = Field([], description="Only when asked")
    lesson: str | None = Field(None, description="Only when asked")


def planner_tools(output_schema: dict[str, Any] | None, *, offer_workflow: bool) -> list[Tool]:
    schemas = {"output": output_schema} if output_schema is not None else {}
    return [
        Tool("submit_plan", "Replace the unfinished steps.", SubmitPlan),
        Tool("proceed", "Go on with the plan as it is, retrying a failed step.", Proceed),
        Tool("investigate", "Have the executor answer a question. Its changes are thrown away.", Investigate),
        Tool("ask_user", "Ask the user, which pauses the run.", AskUser),
        Tool("conclude", "End the run. The summary is for the user.", Conclusion, schemas=schemas),
    ] + [Tool("use_workflow", WORKFLOW, UseWorkflow)] * offer_workflow
