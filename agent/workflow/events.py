"""The events that a workflow adds to those of any run. Together they are its journal."""

import hashlib
import json
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, ConfigDict, Field

from agent.config import Text, Texts
from agent.events import Event
from agent.records import Baseline, CheckResult, Record

Name = Annotated[str, BeforeValidator(str)]


class Request(Record):
    """The arguments of one `agent()` call."""

    model_config = ConfigDict(extra="forbid", serialize_by_alias=True)

    prompt: Text
    phase: Name | None = None
    label: Name | None = None
    output_schema: dict[str, Any] | None = Field(None, alias="schema")
    vm_mode: Literal["separate", "shared"] = "separate"
    mode: Literal["lite", "ultra"] | None = None
    repos: Texts = []
    soft_time_limit_minutes: float | None = Field(None, gt=0)
    checks: Texts = []
    base: Text | None = None

    @property
    def key(self) -> str:
        """What makes two calls the same work: never their order, label or phase."""
        work = self.model_dump(exclude={"phase", "label"}, exclude_defaults=True)
        return hashlib.sha256(json.dumps(work, sort_keys=True).encode()).hexdigest()[:32]

    @property
    def shared(self) -> bool:
        return self.vm_mode == "shared"


class ScriptRead(Event):
    path: str
    source: str
    warnings: list[str] = []


class PassBegan(Event):
    """The script starts from its top."""


class Registered(Event):
    metadata: dict[str, Any]


class Logged(Event):
    text: str


class RepoTaken(Event):
    """Another of the user's repos, which a call named."""

    repo: str
    baseline: Baseline


class CallMade(Event):
    call: str
    """The id of the child's run."""
    key: str
    title: str
    label: str | None = None
    phase: str | None = None
    repo: str = ""
    """Empty for the workflow's own."""
    shared: bool = False
    base: str | None = None
    built_on: list[str] = []
    """The calls whose work it starts from."""


class CallReused(Event):
    """The script made a call that the journal has: finished, to be replayed, or else to go on."""

    call: str
    label: str | None = None
    phase: str | None = None


class CallBegan(Event):
    """It has a slot."""

    call: str


class Traces(Record):
    """What a call leaves behind, and what replaying it brings back."""

    branches: dict[str, str | None] = {}
    """Where it left each branch that it made or moved; None if it deleted it."""
    commit: str = ""
    files: list[str] = []
    """A shared call's own files."""
    tree: str = ""
    """The shared tree when the call ended, if that is later than `commit`."""


class CallEnded(Event):
    call: str
    status: Literal["done", "failed"]
    value: Any = None
    error: str = ""
    verified: bool = False
    traces: Traces = Traces()
    built_on: list[str] = []
    browsed: bool = False
    """It found other calls' branches by looking, so a new branch would have mattered to it."""


class TreeCommitted(Event):
    """The tree that the script and the shared children work in."""

    commit: str


class DeliveredBranch(Record):
    branch: str
    commit: str


class BranchesDelivered(Event):
    repo: str
    branches: dict[str, DeliveredBranch]
    """By their names among the children."""


class ResultChecked(Event):
    verified: bool
    results: list[CheckResult] = []
    tips: list[str] = []
    """The commits that hold all the work between them."""
