"""The plain values that events carry from one part of the product to another."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

from agent.config import Service

DEEPEST = 100


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class Usage(Record):
    """`input_tokens` includes the cached ones. A figure that the provider or the price table lacks is None."""

    input_tokens: int | None = 0
    cached_tokens: int | None = 0
    output_tokens: int | None = 0
    cost_usd: float | None = 0.0

    def __add__(self, other: Usage) -> Usage:
        mine, theirs = self.__dict__, other.__dict__
        return Usage(**{k: None if mine[k] is None or theirs[k] is None else mine[k] + theirs[k] for k in mine})


class ToolCall(Record):
    id: str
    name: str
    arguments: str


class Baseline(Record):
    """Where a run starts. `commit` is the user's `head` plus, if there is any, a commit of their uncommitted work."""

    head: str | None
    commit: str
    untracked: list[str] = []
    notices: list[str] = []


class FileChange(Record):
    path: str
    kind: Literal["added", "changed", "deleted"]
    added: int = 0
    removed: int = 0


class Checkpoint(Record):
    """A snapshot of the sandbox's files. With no changes, `commit` is its parent."""

    commit: str
    changes: list[FileChange] = []
    left_out: dict[str, str] = {}
    """Paths that are not in the commit, each with the reason."""
    leaks: list[str] = []
    """Paths that hold a secret. If there are any, nothing left the sandbox and `commit` is the parent."""


class Environment(Record):
    """What the sandbox is made from. With no image and no Dockerfile it is the default image."""

    source: Literal["user", "agent.toml", "devcontainer.json", "proposed", "default"] = "default"
    image: str | None = None
    dockerfile: str | None = None
    context: str | None = None
    variables: dict[str, str] = {}
    setup: list[str] = []
    services: dict[str, Service] = {}
    notices: list[str] = []


class KnowledgeEntry(Record):
    key: str
    value: str
    tags: list[str] = []
    paths: list[str] = []
    source: str = ""
    """The file and line that define it."""


class Check(Record):
    """A command that must exit 0. `source` says who asked for it: `declared` is the repo's `agent.toml`."""

    command: str
    source: Literal["user", "plan", "step", "earlier step", "executor", "declared", "detected"]
    kind: Literal["tests", "lint", "types"] | None = None
    suffixes: list[str] = []
    """The endings of the files that it bears on. With none it bears on all."""

    @property
    def of_repo(self) -> bool:
        return self.source in ("declared", "detected")

    @property
    def runs_tests(self) -> bool:
        """As far as is known."""
        return self.kind not in ("lint", "types")


class CheckResult(Record):
    check: Check
    exit_code: int | None
    timed_out: bool = False
    seconds: float = 0
    output: str = ""
    """The end of what a failed check printed."""
    failures: list[str] = []
    """Each failure that the output of one of the repo's checks names, to tell new ones from old."""
    new_failures: list[str] = []
    failed_before: bool | None = None
    """Whether it failed before the run too; None if it was not run then."""
    excused: bool = False
    """One of the repo's own checks, failing just as it did before the run."""

    @property
    def command(self) -> str:
        return self.check.command

    @property
    def passed(self) -> bool:
        return self.exit_code == 0

    @property
    def blocks(self) -> bool:
        return not self.passed and not self.excused


class OldFailure(Record):
    """Why a check fails on the old source."""

    reason: str
    new_files: list[str] = []
    """Those that it names and the old source lacks, which may be all that makes it fail."""


class Note(Record):
    """An entry of the scratchpad: a text, a copy of a file, or both."""

    name: str
    text: str = ""
    file: str | None = None
    """The name of the copy in the run's folder."""
    size: int = 0


def nests_too_deeply(value: object) -> bool:
    """Whether JSON from a model or a script is deeper than an event can hold."""
    level = [value]
    for _ in range(DEEPEST):
        holders = [item.values() if isinstance(item, dict) else item for item in level if isinstance(item, dict | list)]
        if not (level := [*holder for holder in holders]):
            return False
    return True
