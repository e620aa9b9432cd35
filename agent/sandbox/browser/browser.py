"""A sandbox's browser. Playwright is imported, and Chromium started, only when something first needs them."""

import asyncio
import json
import shlex
import tempfile
from functools import cached_property
from importlib.resources import files
from pathlib import Path

from agent.errors import SandboxError
from agent.llm import ToolResult
from agent.masking import Masker
from agent.sandbox import Channel, Sandbox, observe_text
from agent.sandbox.browser.arguments import BrowserArguments
from agent.sandbox.spec import Progress
lazy from agent.sandbox.browser.checks import serve_check
lazy from agent.sandbox.browser.chromium import Chromium
lazy from agent.sandbox.browser.privacy import Privacy
lazy from agent.sandbox.browser.tool import BrowserTool

CHECKS_AT_ONCE = 4
TRIAL_PAGE = "data:text/html,<button onclick=\"this.textContent = 'Works'\">Try</button>"


class Browser:
    def __init__(self, sandbox: Sandbox, folder: Path, mask: Masker, progress: Progress) -> None:
        """Screenshots go into `folder`."""
        self._sandbox, self._folder, self._mask, self._progress = sandbox, folder, mask, progress
        self._check_slots = asyncio.Semaphore(CHECKS_AT_ONCE)

    async def attach(self) -> None:
        """Makes the `check-page` command work in the sandbox."""
        sandbox = self._sandbox
        source = (files(__package__) / "check_page.py").read_text(encoding="utf-8")
        socket = await sandbox.serve("check-page", self._serve_check)
        command = f'#!/bin/sh\nexec {shlex.join([sandbox.python, "-I", "-c", source, socket])} "$@"\n'
        await sandbox.write(f"{sandbox.bin_dir}/check-page", command.encode(), 0o755)

    async def act(self, arguments: BrowserArguments, *, limit: int = 10_000, sees_images: bool) -> ToolResult:
        """What went wrong is part of the result. Only SandboxLost is raised."""
        result = await self._tool.act(arguments, limit, sees_images)
        return ToolResult(observe_text(result.text, self._mask, limit), result.images)

    async def close(self) -> None:
        if "_chromium" in vars(self):
            await self._chromium.stop()

    @cached_property
    def _chromium(self) -> Chromium:
        return Chromium(self._sandbox, self._progress)

    @cached_property
    def _tool(self) -> BrowserTool:
        return BrowserTool(self._chromium, Privacy(self._sandbox, self._mask), self._folder)

    async def _serve_check(self, channel: Channel) -> None:
        async with self._check_slots:
            exit_code, message = await serve_check(channel, self._chromium, Privacy(self._sandbox, self._mask))
        await channel.write(json.dumps([exit_code, observe_text(message, self._mask)]).encode())


async def check_browser(sandbox: Sandbox, progress: Progress) -> str:
    """Opens a page, clicks and takes a screenshot. Returns Chromium's version, or raises SandboxError."""
    with tempfile.TemporaryDirectory() as folder:
        browser = Browser(sandbox, Path(folder), Masker({}), progress)
        trials = [
            (BrowserArguments(action="open", url=TRIAL_PAGE), 'button "Try"'),
            (BrowserArguments(action="click", ref="e2"), 'button "Works"'),
            (BrowserArguments(action="screenshot"), "screenshot: "),
        ]
        try:
            for arguments, expected in trials:
                if expected not in (text := (await browser.act(arguments, sees_images=True)).text):
                    raise SandboxError(text.partition("\n")[0].removeprefix("error: "))
            return f"Chromium {(await browser._chromium.running()).version}"
        finally:
            await browser.close()
