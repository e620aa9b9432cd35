"""What the user has hooked up to their runs: GitHub, MCP servers and `notify`. Each costs nothing until it is used."""

import os
import re
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from importlib.util import find_spec
from pathlib import Path

from agent import events
from agent.api.viewing import status
from agent.config import Settings, home
from agent.errors import AgentError, InputError
from agent.files import read_text
from agent.integrations.notify import Notifier
from agent.masking import read_secrets
from agent.runner.ownership import Watcher, masker_for
from agent.runner.result import RunResult
from agent.runner.state import RunState
from agent.runner.ticket import LARGEST_TICKET, clean_ticket
from agent.store import RunLog, open_store
from agent.workflow.events import ScriptRead
lazy from agent.api.github import check_route, open_pull_request
lazy from agent.integrations.github.issues import read_issue
lazy from agent.integrations.mcp_tools import Toolbox
lazy from agent.llm import Tool
lazy from agent.workspace import UserRepo


class NotPublished(InputError):
    """The run is done, and only its pull request is missing."""

    def __init__(self, result: RunResult, cause: Exception) -> None:
        super().__init__(f"The run is done, but has no pull request. {cause} Then run `agent pr {result.run_id}`.")
        self.result = result


async def ticket_from(source: str | os.PathLike[str]) -> tuple[str, list[str]]:
    """The ticket's text, and what the user should be told about it."""
    if not isinstance(source, str):
        return clean_ticket(read_text(Path(source), LARGEST_TICKET)), []
    if not re.fullmatch(r"https?://\S+", text := clean_ticket(source)):
        return text, []
    text, notices = await read_issue(text)
    return clean_ticket(text, "The issue"), notices


async def check_hookups(settings: Settings, repo: UserRepo) -> None:
    """Finds what would stand in their way, before anything is spent."""
    mcp_in_use(settings)
    if settings.pr:
        await check_route(repo)


def mcp_in_use(settings: Settings) -> list[str]:
    """Raises InputError for what is sure to keep a server from starting."""
    if unknown := [name for name in settings.use_mcp if name not in settings.mcp]:
        raise InputError(f"There is no MCP server {unknown[0]}. Add [mcp.{unknown[0]}] to {home()}/config.toml.")
    servers = {name: server for name, server in settings.mcp.items() if server.enabled or name in settings.use_mcp}
    if servers and not find_spec("mcp"):
        raise InputError("MCP servers need the MCP SDK. Install Longleash with its extra: longleash[mcp].")
    read_secrets(name for server in servers.values() for name in (*server.secrets, server.token) if name)
    return list(servers)


def extra_tools(log: RunLog, state: RunState) -> AbstractAsyncContextManager[Sequence[Tool]]:
    if not (names := mcp_in_use(state.settings)):
        return nullcontext(())

    def notice(text: str) -> None:
        log.record(events.Noticed(text=text))

    return Toolbox(state.settings, names, log.store.folder(state.id) / "mcp", notice).opened()


async def published_if_asked(result: RunResult, asked: bool | None, progress: Callable[[str], None]) -> RunResult:
    """Unless `asked` says otherwise, the run's own settings decide."""
    if result.status != "done" or not (_settings_of(result.run_id).pr if asked is None else asked):
        return result
    if not result.has_changes:
        progress("There is no one branch of changes, so no pull request was opened.")
        return result
    try:
        return await open_pull_request(result.run_id)
    except AgentError as error:
        raise NotPublished(result, error) from None


def _settings_of(run_id: str) -> Settings:
    """Without reading the rest of a long run."""
    others = [kind for kind in events.EVENT_TYPES.values() if kind is not events.Configured]
    _, last = open_store().events_after(run_id, 0, without=others)[-1]
    assert isinstance(last, events.Configured)
    return Settings.model_validate(last.settings)


class Herald:
    """Tells `notify` when a run halts, and when it comes to wait for a person without halting."""

    def __init__(
        self, run_id: str, watcher: Watcher | None, progress: Callable[[str], None], *, attended: bool
    ) -> None:
        self._run_id, self._watcher, self._progress, self._attended = run_id, watcher, progress, attended
        self._notifier: Notifier | None = None
        self._announced: str | None = None

    def watch(self, state: RunState, event: events.Event) -> None:
        if self._watcher:
            self._watcher(state, event)
        settings, is_child = state.settings, state.id != self._run_id
        if isinstance(event, events.Resumed) and not is_child and settings.notify and not self._notifier:
            self._notifier = Notifier(settings.notify, lambda text: self._progress(masker_for(settings)(text)))
        elif isinstance(event, events.Asked) and (self._attended or is_child):
            self._announce_wait(event.question, event.question)
        elif isinstance(event, events.PlanRevised | ScriptRead) and self._attended and not is_child:
            by_person = isinstance(event, events.PlanRevised) and event.author == "user"
            if state.awaits_approval and not settings.yes and not by_person:
                self._announce_wait("It waits for your approval.", None)

    @asynccontextmanager
    async def announcing(self) -> AsyncIterator[None]:
        """Whoever interrupts a run knows that it has stopped."""
        try:
            yield
        except Exception:
            await self._announce_halt()
            raise
        await self._announce_halt()

    def _announce_wait(self, summary: str, question: str | None) -> None:
        if self._notifier:
            self._announced = question
            waiting = {"status": "waiting", "summary": summary, "question": question}
            self._notifier.send(status(self._run_id).model_copy(update=waiting))

    async def _announce_halt(self) -> None:
        if self._notifier:
            result = status(self._run_id)
            if not (result.status == "waiting" and result.question and result.question == self._announced):
                self._notifier.send(result)
            await self._notifier.finish()
