"""What a run's events add up to. The runner, the terminal, the page and the report all read this."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from agent import events as e
from agent.config import Settings
from agent.memory.recollection import Memory, Summary
from agent.plan import START, Plan, Step
from agent.records import Baseline, CheckResult, Usage
from agent.runner.figures import step_facts


class Milestone(NamedTuple):
    """The files, the plan and the memory as they stood when a step closed."""

    commit: str
    plan: Plan
    memory: Memory


@dataclass
class Attempt:
    """The step in flight."""

    step: Step
    number: int
    note: str = ""
    results: list[CheckResult] = field(default_factory=list)
    refused_turns: set[int] = field(default_factory=set)
    hand_overs: int = 0


@dataclass
class Talk:
    """One conversation's figures, which outlast its events."""

    role: e.Role
    step: str | None
    layers: dict[str, int]
    usage: Usage = field(default_factory=Usage)
    turns: int = 0
    first_context_tokens: int = 0
    context_tokens: int = 0


class RunState:
    def __init__(self, run_id: str, events: Iterable[e.Event]) -> None:
        self.id = run_id
        self.started: e.RunStarted
        self.settings = Settings()
        self.taken: e.BaselineTaken | None = None
        self.prepared: e.Prepared | None = None
        self.setup: e.SetupEnded | None = None
        self.halted: e.Halted | None = None
        self.notices: list[str] = []
        self.had_sandbox = False
        self.elapsed = 0.0

        self.plan = Plan(steps=[])
        self.revision = 0
        self.approved = False
        self.step_ids: set[str] = set()
        self.user_checks: list[str] = []
        self.removed_goals: set[str] = set()

        self.head = ""
        self.draft: e.StepFailed | None = None
        """The failure whose files are still in the tree."""
        self.memory = Memory()
        self.attempt: Attempt | None = None
        self.attempts = 0
        self.closed: dict[str, e.StepClosed] = {}
        self.milestones: dict[str, Milestone] = {}
        self.failures: list[e.StepFailed] = []
        self.failing: dict[str, CheckResult] = {}
        self.stumbled = False
        self.guesses: list[str] = []
        self.before: dict[str, CheckResult] = {}
        """How each command went on the baseline."""

        self.talks: dict[int, Talk] = {}
        self.open: dict[e.Role, list[e.ConversationEvent]] = {}
        self.hand_overs: dict[e.Role, str] = {}
        self.usage = Usage()
        self.known_cost = 0.0
        self.turns = 0

        self.messages: list[str] = []
        self.heard: dict[e.Role, int] = {"planner": 0, "executor": 0, "investigator": 0}
        """How many of the messages each role has been given."""
        self.reviewed_messages = 0
        self.question: e.Asked | None = None
        self.reply: tuple[str, str] | None = None
        """A question and its answer, until a model has seen them."""
        self.finding: e.Investigated | None = None
        self.steps_since_review = 0
        self.idle_reviews = 0
        self.idle_planner_turns = 0

        self.granted: list[str] = []
        self.denied: set[str] = set()
        self.wanted: list[str] = []
        self.contacted: set[str] = set()
        self.refused: set[str] = set()

        self.verification: e.Verified | None = None
        """Of `head`, and since the last step: even one that changes no file may install what a check needs."""
        self.conclusion: e.Concluded | None = None
        self.pull_request: str | None = None
        self.delivering: str | None = None
        self.delivered: e.Delivered | None = None
        for event in events:
            self.apply(event)

    @property
    def baseline(self) -> Baseline:
        assert self.taken, "the run has not started"
        return self.taken.baseline

    @property
    def has_commits(self) -> bool:
        return self.taken is not None and self.head != self.baseline.commit

    @property
    def result_commit(self) -> str | None:
        """The commit that holds the run's work, if it changed anything."""
        return self.head if self.has_commits else None

    @property
    def work_began(self) -> bool:
        return self.attempts > 0 or bool(self.closed)

    @property
    def awaits_approval(self) -> bool:
        return bool(self.plan.steps) and not self.approved

    @property
    def reopened(self) -> bool:
        """It had ended, and a person has since given it more to do."""
        return self.halted is not None and self.halted.status in ("done", "failed") and self.conclusion is None

    @property
    def failed_step(self) -> Step | None:
        return next((step for step in self.plan.steps if step.status == "failed"), None)

    @property
    def step_task(self) -> str:
        """The name under which the sandbox holds the latest attempt's files."""
        return f"step-{self.attempts}"

    def milestone_named(self, step_id: str) -> str:
        """Step 0 is the start, unless the plan has one."""
        return START if step_id == "0" and step_id not in self.step_ids else step_id

    def conversations_of(self, step_id: str) -> list[int]:
        return [number for number, talk in self.talks.items() if talk.step == step_id]

    def apply(self, event: e.Event) -> None:
        self.elapsed = event.elapsed
        if isinstance(event, e.ConversationEvent):
            self._converse(event)
        else:
            for topic in (self._live, self._plan, self._work, self._hear):
                topic(event)

    def _live(self, event: e.Event) -> None:
        match event:
            case e.RunStarted():
                self.started = event
            case e.Configured():
                self.settings = Settings.model_validate(event.settings)
            case e.Resumed():
                self.halted = None
            case e.BaselineTaken():
                self.taken, self.head, self.before, self.verification = event, event.baseline.commit, {}, None
            case e.Prepared():
                self.prepared = event
            case e.SandboxOpening():
                self.had_sandbox = True
            case e.SetupEnded():
                if self.setup:  # What was learned on the disk before no longer holds.
                    self.notices = [text for text in self.notices if text not in self.setup.problems]
                    self.before = {}
                self.setup = event
            case e.Noticed() if event.text not in self.notices:
                self.notices.append(event.text)
            case e.Delivering():
                self.delivering = event.commit
            case e.Delivered():
                self.delivering, self.delivered = None, event
            case e.Published():
                self.pull_request = event.url
            case e.Halted():
                self.halted = event

    def _plan(self, event: e.Event) -> None:
        match event:
            case e.PlanRevised():
                if event.rollback_to:
                    self._go_back(event.rollback_to)
                if event.author == "planner":
                    self._reviewed(event.digest)
                elif event.author == "user":
                    self._edited(event.plan)
                self._adopt(event.plan)
            case e.Proceeded():
                self._reviewed(event.digest)
                if step := self.failed_step:
                    self.plan = self.plan.with_step(step.id, status="pending")
            case e.Investigated():
                self.finding = event
                self.memory = self.memory.with_summary(Summary(f"Investigated: {event.question}", event.answer))
                self._close("investigator")
            case e.Guessed() if event.text not in self.guesses:
                self.guesses.append(event.text)
            case e.Concluded():
                self._reviewed(None)
                # What the user said while the planner was concluding still needs an answer.
                self.conclusion = event if self.started.lite or self.reviewed_messages == len(self.messages) else None
            case e.Rewound():
                self._adopt(self._go_back(event.step).plan)
                self.open, self.hand_overs, self.conclusion, self.question = {}, {}, None, None
                self.steps_since_review = self.idle_reviews = self.idle_planner_turns = 0

    def _work(self, event: e.Event) -> None:
        match event:
            case e.StepStarted():
                self.milestones.setdefault(START, Milestone(self.head, self.plan, self.memory))
                self.plan = self.plan.with_step(event.step, status="running")
                self.attempts += 1
                self.attempt = Attempt(self._step(event.step), self.attempts, event.note)
                self._close("executor")
            case e.ChecksRanBefore():
                self.before |= {result.command: result for result in event.results}
            case e.StepChecked() if self.attempt:
                self.attempt.results = event.results
                self._saw(event.results)
                if event.leaks or any(result.blocks for result in event.results):
                    self.attempt.refused_turns.add(self.turns)
                    self.stumbled = True
            case e.StepClosed():
                self._close_step(event)
            case e.StepFailed():
                self.plan = self.plan.with_step(event.step, status="failed")
                self.failures.append(event)
                self.attempt, self.draft, self.stumbled = None, event, True
                self._close("executor")
            case e.HandedOver():
                self._close(event.role)
                self.hand_overs[event.role] = event.note
                if self.attempt:
                    self.attempt.hand_overs += 1
            case e.NoteKept():
                self.memory = self.memory.with_note(event.note)
            case e.NoteForgotten():
                self.memory = self.memory.without_note(event.name)
            case e.Verified():
                self.verification = event
                self._saw(event.results)
            case e.NetworkUsed():
                self.contacted.update(event.contacted)
                self.refused.update(event.refused)
                self.wanted += [host for host in event.wanted if host not in (*self.wanted, *self.denied)]

    def _hear(self, event: e.Event) -> None:
        match event:
            case e.Asked():
                self.question = event
            case e.Answered() if asked := self.question:
                self.question, self.reply = None, (asked.question, event.text)
                if asked.role and self.heard[asked.role] == len(self.messages):
                    self.heard[asked.role] += 1
                if not asked.hosts:
                    self._add_message(f"Asked: {asked.question}\nAnswered: {event.text}")
            case e.Told():
                self._add_message(event.text)
                if self.conclusion and self.conclusion.status == "failed":
                    self.verification = None  # The user may have mended the cause.
                self.conclusion = None
            case e.Relayed():
                self.heard[event.role] = len(self.messages)
            case e.Approved():
                self.approved = True
                self.granted += event.hosts
                self.settings = self.settings.overridden({"include": self.settings.include + event.include})
            case e.HostsDecided():
                self.granted += event.granted
                self.denied.update(event.denied)
                self.wanted = [host for host in self.wanted if host not in (*event.granted, *event.denied)]

    def _converse(self, event: e.ConversationEvent) -> None:
        if isinstance(event, e.ConversationOpened):
            self.talks[event.conversation] = Talk(event.role, event.step, event.layers)
            self.open[event.role] = []
            self.heard[event.role] = len(self.messages)
        talk = self.talks[event.conversation]
        if talk.role in self.open:
            self.open[talk.role].append(event)
        if talk.role == "planner":
            self.finding = None  # It is kept only until the planner has been given it.
        if isinstance(event, e.Replied):
            talk.usage += event.usage
            talk.turns += 1
            talk.first_context_tokens = talk.first_context_tokens or event.context_tokens
            talk.context_tokens = event.context_tokens
            self.usage += event.usage
            self.known_cost += event.usage.cost_usd or 0
            self.turns += 1
            self.reply = None
            if talk.role == "planner":
                self.idle_planner_turns += 1

    def _close(self, role: e.Role) -> None:
        self.open.pop(role, None)
        self.hand_overs.pop(role, None)

    def _step(self, step_id: str) -> Step:
        step = self.plan.step(step_id)
        assert step, f"the plan has no step {step_id}"
        return step

    def _adopt(self, plan: Plan) -> None:
        self.plan = plan
        self.revision += 1
        self.step_ids.update(step.id for step in plan.steps)
        # A rewind, or a change that the user asked for in words, takes back what they had edited.
        self.removed_goals -= {step.goal for step in plan.steps}
        commands = set(plan.commands)
        self.user_checks = [check for check in self.user_checks if check in commands]
        if not any(step.status == "running" for step in plan.steps):
            self.attempt = None
            self._close("executor")

    def _edited(self, plan: Plan) -> None:
        written = set(self.plan.commands)
        self.user_checks = [check for check in plan.commands if check in self.user_checks or check not in written]
        self.removed_goals |= {step.goal for step in self.plan.unfinished}  # less those that `_adopt` finds in it
        self.idle_reviews = self.idle_planner_turns = 0
        if plan.unfinished:
            self.conclusion = None

    def _reviewed(self, digest: str | None) -> None:
        self.memory = self.memory.with_digest(digest)
        self.reviewed_messages = self.heard["planner"]
        self.steps_since_review = 0
        self.idle_reviews += 1
        self._close("planner")

    def _add_message(self, text: str) -> None:
        self.messages.append(text)
        self.idle_reviews = self.idle_planner_turns = 0

    def _saw(self, results: list[CheckResult]) -> None:
        for result in results:
            if result.blocks:
                self.failing[result.command] = result
            else:
                self.failing.pop(result.command, None)

    def _close_step(self, event: e.StepClosed) -> None:
        step, results = self._step(event.step), self.attempt.results if self.attempt else []
        added = [result.command for result in results if result.check.source == "executor"]
        evidence = "checked" if any(result.passed for result in results) else "unchecked"
        self.plan = self.plan.with_step(step.id, status="done", checks=step.checks + added, evidence=evidence)
        facts = step_facts(event.checkpoint.changes, results, event.transcript)
        self.memory = self.memory.with_summary(Summary(f"Step {step.id}, {step.goal}", event.summary, facts))
        self.head, self.attempt, self.draft, self.verification = event.checkpoint.commit, None, None, None
        self.closed[step.id] = event
        self.milestones[step.id] = Milestone(self.head, self.plan, self.memory)
        self.steps_since_review += self.settings.review_every if event.replan else 1
        self.idle_reviews = self.idle_planner_turns = 0
        self._close("executor")

    def _go_back(self, step_id: str) -> Milestone:
        milestone = self.milestones.get(step_id) or Milestone(self.head, self.plan, self.memory)
        self.head, self.memory, self.draft, self.verification = milestone.commit, milestone.memory, None, None
        self.closed = {step.id: self.closed[step.id] for step in milestone.plan.done}
        self.milestones = {key: kept for key, kept in self.milestones.items() if key == START or key in self.closed}
        return milestone
