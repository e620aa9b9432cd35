"""Settings, from the weakest source to the strongest: defaults, the user's file, the repo's `agent.toml`, flags."""

import os
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import platformdirs
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PositiveInt,
    StringConstraints,
    ValidationError,
    model_validator,
)

from agent.errors import InputError, explain
from agent.files import read_text, stays_inside, with_its_line
from agent.masking import HOST_KEY_ENDINGS

REPO_FILE = "agent.toml"
REPO_KEYS = ("image", "setup", "services", "checks", "knowledge")
LIMITS = ("max_cost", "max_turns", "max_time")
SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
DURATION_PART = r"(\d+(?:\.\d+)?)\s*([smhd])\s*"


def home() -> Path:
    return Path(os.environ.get("AGENT_HOME") or platformdirs.user_data_dir("longleash")).expanduser().absolute()


def parse_duration(value: object) -> object:
    if not isinstance(value, str) or value.replace(".", "", 1).isdigit():
        return value
    if not re.fullmatch(f"({DURATION_PART})+", value.lower()):
        raise ValueError(f"{value!r} is not a duration; write one like 90s, 45m or 1h30m")
    return sum(float(amount) * SECONDS[unit] for amount, unit in re.findall(DURATION_PART, value.lower()))


def without_login(url: str) -> str:
    if re.search(r"(?i)https?://([^/]*@|.*\?)|\w+://[^/]*:[^/]*@", url):
        raise ValueError("it is stored with each run, so leave the login out of it, and use a credential helper or ssh")
    return url


def listed(value: object) -> object:
    return [value] if isinstance(value, str) else value


Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
Texts = Annotated[list[Text], BeforeValidator(listed)]
Duration = Annotated[float, Field(gt=0), BeforeValidator(parse_duration)]
Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]
Backend = Literal["auto", "docker", "bubblewrap", "none"]
NetworkMode = Literal["granted", "public", "none"]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


class Price(Section):
    """Dollars for a million tokens."""

    input: float = Field(ge=0)
    output: float = Field(ge=0)
    cached: float | None = Field(None, ge=0)


class Service(Section):
    """A program that runs beside the agent. It is up once the command `ready` exits 0."""

    command: Text
    ready: Text
    timeout: Duration = 60


class McpServer(Section):
    """Settings are stored with each run, so `secrets` and `token` name environment variables and hold no values."""

    command: Text | None = None
    args: list[str] = []
    env: dict[str, str] = {}
    secrets: Texts = []
    url: Text | None = None
    token: Text | None = None
    tools: Texts | None = None
    timeout: Duration = 60
    enabled: bool = False

    @model_validator(mode="after")
    def _usable(self) -> Self:
        if (self.command is None) == (self.url is None):
            raise ValueError("give either `command` or `url`")
        if self.url and re.search(r"://[^/]*@", self.url):
            raise ValueError("`url` is stored with each run, so leave the login out of it, and use `token`")
        if keys := [name for name in self.env if name.endswith(HOST_KEY_ENDINGS)]:
            raise ValueError(f"`env` is stored with each run, so export {keys[0]} and name it in `secrets`")
        if not all(name.isidentifier() for name in (*self.secrets, self.token or "none")):
            raise ValueError("`secrets` and `token` take the names of environment variables")
        return self


class RepoInImage(Section):
    """A repo that an image holds at `workdir`, installed and ready to run."""

    image: Text
    workdir: Text
    commit: Text | None = None
    """A commit that it must have, to show that this is the right image."""
    variables: dict[str, str] = {}


class Settings(Section):
    model: Text | None = None
    planner_model: Text | None = None
    executor_model: Text | None = None
    lite_model: Text | None = None
    fallback_model: Text | None = None
    api_base: Text | None = None
    planner_effort: Effort | None = None
    executor_effort: Effort | None = None
    lite_effort: Effort | None = None
    prices: dict[str, Price] = {}
    context_window: PositiveInt | None = None
    model_timeout: Duration = 600
    model_retries: int = Field(6, ge=0)

    planner_tokens: int = Field(48_000, ge=2000)
    step_tokens: int = Field(64_000, ge=2000)
    knowledge_tokens: PositiveInt = 4000

    sandbox: Backend = "auto"
    image: Text | None = None
    workdir: Text | None = None
    memory_mb: int = Field(4096, ge=64)
    processes: int = Field(2048, ge=32)
    network: NetworkMode = "granted"
    allow_hosts: Texts = []
    secrets: Texts = []
    setup_secrets: Texts = []
    setup: Texts | None = None
    services: dict[str, Service] = {}

    checks: Texts = []
    repo_checks: Texts | None = None
    check_timeout: Duration = 1200
    output_schema: dict[str, Any] | None = None
    include: Texts = []
    knowledge: Text = "knowledge"
    tags: Texts = []
    review_every: PositiveInt = 5

    concurrency: PositiveInt | None = None
    max_agents: PositiveInt | None = None
    temporal: Text | None = None
    remote: Annotated[Text, AfterValidator(without_login)] | None = None
    trust_workflows: bool = False
    repos: dict[Text, Text | RepoInImage] = {}

    mcp: dict[Text, McpServer] = {}
    use_mcp: Texts = []
    notify: Text | None = None
    pr: bool = False

    yes: bool = False
    strict: bool = False
    questions: bool = True
    max_cost: float = Field(20, gt=0)
    max_turns: PositiveInt = 2000
    max_time: Duration = 4 * SECONDS["h"]

    def overridden(self, values: Mapping[str, Any], source: str = "the options") -> Settings:
        """These settings with `values` on top. `model_fields_set` goes on naming what anyone chose."""
        if unknown := sorted(set(values) - set(Settings.model_fields)):
            raise InputError(f"Unknown setting in {source}: {', '.join(unknown)}. See docs/configuration.md.")
        try:
            return Settings.model_validate(self.model_dump(exclude_unset=True) | dict(values))
        except ValidationError as error:
            raise InputError(f"Bad setting in {source}: {explain(error)}.") from None


def load_settings(repo: Path | None, options: Mapping[str, Any]) -> tuple[Settings, list[str]]:
    """The settings for a run in `repo`, and what the user should be told about them."""
    notices = []
    user_file = home() / "config.toml"
    settings = Settings().overridden(read_toml(user_file), str(user_file))
    if repo and not stays_inside(repo / REPO_FILE, repo):
        notices.append(f"{REPO_FILE} links to a file outside the repo, so it was not read.")
    elif repo:
        settings = with_repo_file(settings, repo / REPO_FILE)
    return with_options(settings, options), notices


def with_options(settings: Settings, options: Mapping[str, Any]) -> Settings:
    given = {name: value for name, value in options.items() if value is not None}
    if "model" in given:
        # One model named now outranks models that were chosen earlier for each role.
        given = dict.fromkeys(("planner_model", "executor_model", "lite_model")) | given
    chosen = settings.overridden(given)
    gathered: dict[str, list[str]] = {
        name: list(dict.fromkeys(getattr(settings, name) + getattr(chosen, name)))
        for name in ("allow_hosts", "secrets", "setup_secrets", "checks", "tags", "include", "use_mcp")
        if name in given
    }
    return chosen.overridden(gathered)


def with_repo_file(settings: Settings, path: Path) -> Settings:
    """Anyone may have written a repo, so its file gets no say in what is trusted or spent."""
    values = read_toml(path)
    if refused := sorted(set(values) - {*REPO_KEYS, *LIMITS}):
        raise InputError(
            f"{path} may not set {', '.join(refused)}: a repo sets only {', '.join(REPO_KEYS)} and lower limits. "
            f"Remove it, or move it to {home() / 'config.toml'}."
        )
    chosen = settings.overridden(values, str(path))
    if raised := [limit for limit in LIMITS if getattr(chosen, limit) > getattr(settings, limit)]:
        raise InputError(f"{path} may not raise {', '.join(raised)}. Remove it, and use a flag or your own config.")
    if "checks" in values:
        return chosen.overridden({"checks": settings.checks, "repo_checks": chosen.checks})
    return chosen


def read_toml(path: Path) -> dict[str, Any]:
    if not path.exists():
        return {}
    text = read_text(path)
    try:
        return tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {with_its_line(str(error), text)}.") from None
