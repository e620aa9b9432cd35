"""The browser tool across calls: one session, started again when Chromium has died."""

import asyncio
import os
from pathlib import Path

from playwright.async_api import Error

from agent.errors import InputError, SandboxError, SandboxLost
from agent.llm import ToolResult
from agent.sandbox.browser.arguments import BrowserArguments
from agent.sandbox.browser.call import ACTION_SECONDS, Call
from agent.sandbox.browser.chromium import Chromium
from agent.sandbox.browser.pages import reason
from agent.sandbox.browser.privacy import Privacy
from agent.sandbox.browser.refs import Refs
from agent.sandbox.browser.session import Session
from agent.sandbox.browser.window import Window


class BrowserTool:
    def __init__(self, chromium: Chromium, privacy: Privacy, folder: Path) -> None:
        self._chromium, self._privacy, self._folder = chromium, privacy, folder
        self._session: Session | None = None
        self._refs = Refs(privacy.masked)
        self._lock = asyncio.Lock()

    async def act(self, arguments: BrowserArguments, limit: int, sees_images: bool) -> ToolResult:
        async with self._lock:
            try:
                call = Call(await self._ready(arguments), self._chromium, self._privacy, limit)
                await call.make(arguments)
                if not call.window.is_alive and arguments.action == "open":
                    call = Call(await self._ready(arguments), self._chromium, self._privacy, limit)
                    await call.make(arguments)
                paths = [self._keep(call.image)] if call.image else []
            except SandboxLost:
                raise
            except (Error, SandboxError, InputError) as error:
                return ToolResult(f"error: {reason(error) if isinstance(error, Error) else error}")
            except TimeoutError:
                await self._chromium.stop()
                return ToolResult(f"error: The browser did not answer in {ACTION_SECONDS} s and was closed.")
            except OSError as error:
                return ToolResult(f"error: {error}")
            if not call.window.is_alive:
                # Raises if it is the whole sandbox that has gone.
                await self._chromium.sandbox.call(["true"], cwd="/")
                call.error = "The browser crashed or was killed. Open the page again."
            if paths:
                call.body = f"screenshot: {Path(paths[0]).name}" + ("" if sees_images else " (kept for the user)")
            return ToolResult(call.report(), paths if sees_images else ())

    async def _ready(self, arguments: BrowserArguments) -> Session:
        old = self._session.window if self._session else None
        regranted = old and arguments.action == "open" and old.proxy != self._chromium.proxy()
        if not (self._session and old and old.is_alive) or regranted:
            await self._chromium.running()
            async with asyncio.timeout(ACTION_SECONDS):
                window = await Window.open(self._chromium, old.last_tab if old else 0)
            self._session = Session(window, self._chromium.sandbox, self._privacy, self._refs)
            self._refs.forget()
            if old:
                window.notes.add("note", "the browser was restarted; its pages and cookies are gone")
                await old.close()
        assert self._session
        return self._session

    def _keep(self, image: bytes) -> str:
        self._folder.mkdir(parents=True, exist_ok=True)
        number = len(os.listdir(self._folder)) + 1
        while (path := self._folder / f"screenshot-{number:03}.png").exists():
            number += 1
        path.write_bytes(image)
        return str(path)
