"""The executor's tools, and what each does in the sandbox."""

import posixpath
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Protocol

from pydantic import BaseModel, Field, StringConstraints

from agent.config import Text, Texts
from agent.decisions import AskUser, Conclude
from agent.errors import SandboxError, SandboxLost
from agent.executor.repetition import JOBS_RUNNING
from agent.llm import Tool, ToolResult
from agent.masking import Masker
from agent.memory.scratchpad import MOST_BYTES
from agent.sandbox import Sandbox, observe, observe_output, observe_text
from agent.sandbox.browser import BROWSER_DESCRIPTION, Browser, BrowserArguments

DEFAULT_TIMEOUT = 120
LONGEST_TIMEOUT = 6 * 3600

NoteName = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=60)]


class Shell(BaseModel):
    command: str
    timeout: float | None = Field(None, description=f"Seconds, default {DEFAULT_TIMEOUT}")
    background: bool = False


class Edit(BaseModel):
    path: Text
    new: str
    old: str | None = None


class Remember(BaseModel):
    name: NoteName
    text: str | None = None
    path: str | None = None


class Forget(BaseModel):
    name: NoteName


class FinishStep(BaseModel):
    status: Literal["done", "failed"]
    summary: Text
    checks: Texts = Field([], description="Further commands that prove the work")
    replan: bool = Field(False, description="The later steps need changing, as the summary says")
    guesses: Texts = []


class Traffic(Protocol):
    def note(self, attempt: str, *, failed: bool) -> str: ...


class Scratchpad(Protocol):
    async def remember(self, name: str, text: str, data: bytes | None) -> str: ...

    async def forget(self, name: str) -> str: ...


def finish_tool(*, lite: bool, output_schema: dict[str, Any] | None = None) -> Tool:
    if not lite:
        return Tool("finish_step", "End the task.", FinishStep)
    return Tool(
        "conclude", "End the task.", Conclude, schemas={} if output_schema is None else {"output": output_schema}
    )


@dataclass(frozen=True)
class Hands:
    use: Callable[[str], AbstractAsyncContextManager[Sandbox]]
    """Gives the sandbox for one command or path, starting it if no tool has needed it yet."""
    browser: Callable[[], Browser]
    traffic: Traffic
    scratchpad: Scratchpad
    run_id: str
    shell_name: str
    folder: str
    """Where the shell starts, relative to the repo."""
    mask: Masker
    limit: int
    sees_images: bool

    def tools(self) -> list[Tool]:
        return [
            Tool(
                "shell",
                f"Run bash; the folder and exported variables carry over. Output over {self.limit // 1000} kB "
                "is cut, and saved to a file. A background job lasts for the run; `wait-job ID` blocks on it.",
                Shell,
                self.shell,
            ),
            Tool(
                "edit", "Replace `old`, found exactly once, with `new`. Without `old`, write the file.", Edit, self.edit
            ),
            Tool("browser", BROWSER_DESCRIPTION, BrowserArguments, self.browse),
            Tool("remember", "Keep a note or a copy of a file for later steps.", Remember, self.remember),
            Tool("forget", "Drop what was remembered.", Forget, self.forget),
            Tool("ask_user", "Ask the user, which pauses the run.", AskUser),
        ]

    async def shell(self, call: Shell, key: str) -> ToolResult:
        async with self.use(call.command) as sandbox:
            result = await sandbox.run(
                call.command,
                shell=self.shell_name,
                cwd=self._first_folder(sandbox),
                timeout=min(call.timeout, LONGEST_TIMEOUT) if call.timeout and call.timeout > 0 else DEFAULT_TIMEOUT,
                background=call.background,
                once=f"{self.run_id}-{key}",
            )
        blocked = self.traffic.note(call.command, failed=result.exit_code != 0)
        # This also tells a poll of a job from a loop.
        jobs = f"{JOBS_RUNNING}{result.jobs_running}\n" if result.jobs_running and not result.job else ""
        return ToolResult(blocked + jobs + observe(result, self.mask, self.limit))

    async def edit(self, call: Edit, key: str) -> ToolResult:
        async with self.use(call.path) as sandbox:
            folder, once = self._first_folder(sandbox), f"{self.run_id}-{key}"
            outcome = await sandbox.edit(call.path, call.new, call.old, shell=self.shell_name, cwd=folder, once=once)
        return ToolResult(observe_text(outcome, self.mask, self.limit))

    async def browse(self, call: BrowserArguments, _key: str) -> ToolResult:
        async with self.use(""):
            result = await self.browser().act(call, limit=self.limit, sees_images=self.sees_images)
        return ToolResult(self.traffic.note(call.url or "", failed=False) + result.text, result.images)

    async def remember(self, call: Remember, _key: str) -> ToolResult:
        if not call.text and not call.path:
            return ToolResult("Give `text` or `path`.")
        async with self.use("") as sandbox:
            try:
                data = await self._read(sandbox, call.path) if call.path else None
            except SandboxLost:
                raise
            except SandboxError as error:
                return ToolResult(f"Not kept: {error}")
            return ToolResult(await self.scratchpad.remember(call.name, call.text or "", data))

    async def forget(self, call: Forget, _key: str) -> ToolResult:
        async with self.use(""):
            return ToolResult(await self.scratchpad.forget(call.name))

    async def _read(self, sandbox: Sandbox, path: str) -> bytes:
        here = await sandbox.run("pwd", shell=self.shell_name, cwd=self._first_folder(sandbox))
        return await sandbox.read(posixpath.join(observe_output(here.output, Masker({})).strip(), path), MOST_BYTES)

    def _first_folder(self, sandbox: Sandbox) -> str:
        return posixpath.join(sandbox.repo_dir, self.folder)
