"""The plan: JSON that a person can read, edit and resume from."""

from bisect import bisect_left
from collections.abc import Iterator
from itertools import chain
from typing import Annotated, Literal

from pydantic import ConfigDict, Field, StringConstraints, ValidationError

from agent.config import Text, Texts
from agent.errors import InputError, explain
from agent.files import with_its_line
from agent.records import Record

MOST_STEPS = 2000
START = "start"
"""Stands for the state before the first step, wherever a step's id is asked for."""

StepId = Annotated[str, StringConstraints(strip_whitespace=True, pattern=r"^[\w.-]{0,40}$")]
StepStatus = Literal["pending", "running", "done", "failed"]


class Step(Record):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    id: StepId = ""
    goal: Text
    success: Text
    checks: Texts = []
    status: StepStatus = "pending"
    evidence: Literal["checked", "unchecked"] | None = None
    """Whether any check stood behind a step that is done."""
    pinned: bool = False
    """A person wrote or moved it, so the planner leaves it be."""

    @property
    def wording(self) -> tuple[str, ...]:
        return self.goal, self.success, *self.checks

    @property
    def label(self) -> str:
        return "done, unchecked" if self.evidence == "unchecked" else self.status


class Plan(Record):
    model_config = ConfigDict(extra="forbid")

    steps: list[Step] = Field(max_length=MOST_STEPS)
    checks: Texts = []
    hosts: Texts = []

    @property
    def done(self) -> list[Step]:
        return [step for step in self.steps if step.status == "done"]

    @property
    def unfinished(self) -> list[Step]:
        return [step for step in self.steps if step.status != "done"]

    @property
    def commands(self) -> list[str]:
        """Every check, the steps' and the plan's own."""
        return [*step.checks for step in self.steps] + self.checks

    def step(self, step_id: str) -> Step | None:
        return next((self.steps[place] for place in self._places_of(step_id)), None)

    def with_step(self, step_id: str, **changes: object) -> Plan:
        steps = self.steps.copy()
        if (place := next(self._places_of(step_id), None)) is not None:
            steps[place] = steps[place].model_copy(update=changes)
        return self.model_copy(update={"steps": steps})

    def _places_of(self, step_id: str) -> Iterator[int]:
        """The first unfinished step is nearly always the one, and a long run asks thousands of times."""
        start = bisect_left(self.steps, True, key=lambda step: step.status != "done")
        places = chain(range(start, len(self.steps)), range(start))
        return (place for place in places if self.steps[place].id == step_id)

    def to_json(self) -> str:
        return self.model_dump_json(indent=2, exclude_none=True)


def parse_plan(text: str, name: str = "The plan") -> Plan:
    try:
        plan = Plan.model_validate_json(text)
    except ValidationError as error:
        raise InputError(f"{name} is not a valid plan: {with_its_line(explain(error), text)}.") from None
    ids = [step.id for step in plan.steps if step.id]
    if clashes := sorted({step_id for step_id in ids if ids.count(step_id) > 1 or step_id == START}):
        raise InputError(f"{name} cannot use the step id {', '.join(clashes)}. Give each step its own, or none.")
    return plan
