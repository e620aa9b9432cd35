"""A run is an append-only list of these events. Everything else is derived from them."""

from typing import Any, Literal

from agent.plan import Plan
from agent.records import (
    Baseline,
    Check,
    Checkpoint,
    CheckResult,
    Environment,
    Note,
    OldFailure,
    Record,
    ToolCall,
    Usage,
)

Role = Literal["planner", "executor", "investigator"]
Status = Literal["done", "failed", "waiting", "stopped", "running"]
OriginalTests = Literal["passed", "failed", "not_run"]

EVENT_TYPES: dict[str, type[Event]] = {}
"""By class name, which is what the store keeps: renaming an event takes a migration."""


class Event(Record):
    at: float = 0
    """Unix time."""
    elapsed: float = 0
    """Seconds that the run has worked so far, without the time that it waited or slept."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        EVENT_TYPES[cls.__name__] = cls


# A run's life


class RunStarted(Event):
    ticket: str
    repo: str
    subfolder: str = ""
    is_git: bool = True
    origin: str
    """The private repo, relative to AGENT_HOME."""
    parent: str | None = None
    lite: bool = False


class Configured(Event):
    settings: dict[str, Any]


class Resumed(Event):
    """An owner set to work, for the first time or again."""


class BaselineTaken(Event):
    baseline: Baseline
    include: list[str] = []


class Prepared(Event):
    """Everything was found in order, so spending may start."""

    models: dict[str, str]
    unpriced: list[str] = []
    environment: Environment
    repo_checks: list[Check]


class SandboxOpening(Event):
    """The intent, recorded before there is a disk to clean up."""


class SetupEnded(Event):
    """Recorded if setup had problems, on this disk or on the one before."""

    problems: list[str] = []
    refused: list[str] = []
    """The hosts that a grant would have let it reach."""


class Noticed(Event):
    """Something that the user should know. It is shown at once and in the report."""

    text: str


class Delivering(Event):
    """The intent, recorded before git is touched."""

    commit: str


class Delivered(Event):
    commit: str
    branch: str | None


class Published(Event):
    """The branch is a pull request."""

    url: str


class Halted(Event):
    status: Status
    reason: str = ""
    outage: bool = False


# Plans and steps


class PlanRevised(Event):
    plan: Plan
    author: Literal["planner", "user", "harness"]
    digest: str | None = None
    rollback_to: str | None = None


class Proceeded(Event):
    digest: str | None = None


class Investigated(Event):
    question: str
    answer: str


class Guessed(Event):
    text: str


class StepStarted(Event):
    step: str
    note: str = ""
    """Why it starts over, if it does."""


class ChecksRanBefore(Event):
    results: list[CheckResult]


class StepChecked(Event):
    step: str
    results: list[CheckResult]
    leaks: list[str] = []


class StepClosed(Event):
    step: str
    summary: str
    checkpoint: Checkpoint
    transcript: str = ""
    replan: bool = False
    output: Any = None


class StepFailed(Event):
    step: str
    reason: str
    results: list[CheckResult] = []
    draft: Checkpoint
    """Its files, which stay in the tree, uncommitted, until the planner rolls back."""


class HandedOver(Event):
    role: Role
    note: str


class NoteKept(Event):
    note: Note


class NoteForgotten(Event):
    name: str


class Verified(Event):
    """The checks on the tree that is to be delivered, and the evidence around them."""

    commit: str
    results: list[CheckResult]
    on_old_source: dict[str, bool] = {}
    """Whether each command passes with the new tests on the old source."""
    old_failures: dict[str, OldFailure] = {}
    left_out: list[str] = []
    """The repo's own checks that the sandbox cannot run."""
    patch: str = ""
    """The whole change, if it is small enough for the planner to read."""
    changed_tests: list[str] = []
    original_tests: OriginalTests = "not_run"
    original_failures: list[CheckResult] = []


class Concluded(Event):
    status: Literal["done", "failed"]
    summary: str
    output: Any = None
    outdated: list[str] = []
    lesson: str | None = None


class Rewound(Event):
    step: str


class NetworkUsed(Event):
    """What the sandbox asked of the network."""

    contacted: list[str] = []
    refused: list[str] = []
    wanted: list[str] = []
    """Refused hosts that stand in the way of the work, so a person is asked."""


# A person's part. The last five reach a run's owner through its inbox.


class Asked(Event):
    question: str
    role: Role | None = None
    hosts: list[str] = []


class HostsDecided(Event):
    granted: list[str] = []
    denied: list[str] = []


class Relayed(Event):
    """The role's open conversation has been given all that the user has said."""

    role: Role


class Answered(Event):
    text: str


class Told(Event):
    text: str


class Approved(Event):
    revision: int | None = None
    """The plan that the person saw, where it could have changed under them."""
    hosts: list[str] = []
    include: list[str] = []


class EditRequested(Event):
    plan: Plan
    revision: int | None = None


class StopRequested(Event):
    pass


# Conversations with a model


class ConversationEvent(Event):
    conversation: int


class ConversationOpened(ConversationEvent):
    role: Role
    step: str | None = None
    system: str
    prompt: list[str]
    """The first user message, in blocks from the most stable to the least."""
    layers: dict[str, int] = {}
    """Tokens by memory layer."""


class Replied(ConversationEvent):
    model: str
    message: dict[str, Any]
    """As the provider gave it, reasoning and signatures included. Only `agent.llm` looks inside."""
    text: str = ""
    calls: list[ToolCall] = []
    finish_reason: str | None = None
    usage: Usage
    context_tokens: int = 0
    """The size of the request that this answers."""


class ToolAnswered(ConversationEvent):
    call_id: str
    tool: str
    text: str
    images: list[str] = []
    """Paths of PNG files on the host."""
    invalid: bool = False
    """The call was malformed and never ran."""
    seconds: float = 0


class Prompted(ConversationEvent):
    """A message to the model in mid-conversation, from the harness or the user."""

    text: str


class SignaturesRefused(ConversationEvent):
    """The provider rejected a reasoning signature, so the rest of the conversation goes without them."""


class ModelRetried(Event):
    model: str
    reason: str
    wait: float
