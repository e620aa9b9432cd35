"""A model's browsing: the actions that it can take, and the refs that they take."""

import asyncio
import mimetypes
import posixpath
import re
from contextlib import suppress

from playwright.async_api import Error, FilePayload, Locator, Page
from playwright.async_api import TimeoutError as TimedOut

from agent.sandbox import Sandbox
from agent.sandbox.browser.arguments import ActionFailed, BrowserArguments
from agent.sandbox.browser.pages import go_to, is_shown, key_name, select, shown_value, text_of, until
from agent.sandbox.browser.privacy import Privacy
from agent.sandbox.browser.refs import Refs
from agent.sandbox.browser.snapshots import Snapshot
from agent.sandbox.browser.window import Window

FROZEN_SECONDS = 15
WAIT_SECONDS = 15
LONGEST_WAIT = 30
LARGEST_UPLOAD = 45_000_000
SCROLLS = {"down": (0, 1), "up": (0, -1), "right": (1, 0), "left": (-1, 0), "bottom": (0, 10**4), "top": (0, -(10**4))}


class PageFroze(ActionFailed):
    """It explains any time-out that came before it."""


class Session:
    def __init__(self, window: Window, sandbox: Sandbox, privacy: Privacy, refs: Refs) -> None:
        self.window, self.refs, self._sandbox, self._privacy = window, refs, sandbox, privacy

    @property
    def page(self) -> Page:
        return self.window.page

    async def take_snapshot(self) -> Snapshot:
        tab, page = self.window.active, self.page
        await self._check_responsive(page)
        await self._privacy.note_passwords(page)
        return await self.refs.capture(page, tab)

    async def read(self) -> str:
        await self._privacy.note_passwords(self.page)
        return self._privacy.masked(await text_of(self.page))

    async def perform(self, arguments: BrowserArguments) -> None:
        """Carries out an action that changes something."""
        action, ref, text = arguments.action, arguments.ref, arguments.text
        if text is None and action in ("type", "select", "press", "upload", "tab", "eval", "resize"):
            raise ActionFailed(f"{action} needs text.")
        if not ref and action in ("click", "hover", "select", "upload"):
            raise ActionFailed(f"{action} needs a ref from this snapshot.")
        if ref and action in ("click", "hover", "select", "upload", "type", "press", "scroll", "eval"):
            element = await self.refs.element(self.page, self.window.active, ref)
            try:
                await self._act_on(element, action, text or "")
            except Error as error:
                # A button may close its own tab before the click is confirmed. The result names the closed tab.
                browser = self.window.context.browser
                closed_itself = "has been closed" in str(error) and browser and browser.is_connected()
                if not (action in ("click", "press") and closed_itself):
                    raise
        elif action == "open":
            await self._open(arguments.url or text)
        else:
            await self._act_on_page(action, text or "")

    async def _open(self, url: str | None) -> None:
        if url and self.window.tabs:
            with suppress(ActionFailed):
                await self._check_responsive(self.page)
        if url and not self.window.tabs:
            await self.window.context.new_page()
        await go_to(self.window, url, self._sandbox.repo_dir)

    async def _act_on(self, element: Locator, action: str, text: str) -> None:
        match action:
            case "click":
                await element.click(
                    button="right" if text == "right" else "left", click_count=2 if text == "double" else 1
                )
            case "hover":
                await element.hover()
            case "type":
                await element.fill(self._privacy.to_type(text))
                await self._privacy.note_passwords(self.page)
                # Filling presses no key, and some pages listen only for keys.
                await self.page.keyboard.press("Shift")
            case "select":
                await select(element, text)
            case "press":
                await element.press(key_name(text))
            case "upload":
                await self._upload(element, text)
            case "scroll" if text:
                await element.hover()
                await self._scroll(text)
            case "scroll":
                await element.scroll_into_view_if_needed()
            case "eval":
                self._note_value(await element.evaluate(text))

    async def _act_on_page(self, action: str, text: str) -> None:
        match action:
            case "back":
                await self.page.go_back(wait_until="domcontentloaded")
            case "type":
                await self.page.keyboard.type(self._privacy.to_type(text))
            case "press":
                await self.page.keyboard.press(key_name(text))
            case "scroll":
                size = self.page.viewport_size or {"width": 0, "height": 0}
                await self.page.mouse.move(size["width"] / 2, size["height"] / 2)
                await self._scroll(text or "down")
            case "wait":
                await self._wait(text or "1")
            case "tab":
                number = self._tab_number(text)
                self.window.tabs[number] = self.window.tabs.pop(number)
                await self.page.bring_to_front()
            case "close":
                await self.window.tabs[self._tab_number(text) if text else self.window.active].close()
            case "eval":
                self._note_value(await self.page.evaluate(text))
            case "resize":
                if not (given := re.fullmatch(r"([1-9]\d{1,3})\s*[x×, ]\s*([1-9]\d{1,3})", text.strip().lower())):
                    raise ActionFailed("resize needs text such as 390x844.")
                await self.page.set_viewport_size({"width": int(given[1]), "height": int(given[2])})

    async def _check_responsive(self, page: Page) -> None:
        try:
            async with asyncio.timeout(FROZEN_SECONDS):
                with suppress(Error):
                    await page.evaluate("0")
        except TimeoutError:
            if not self.window.dialogs:
                await page.close()
                raise PageFroze(f"The page froze, perhaps in an endless loop, and was closed: {page.url}") from None

    async def _upload(self, element: Locator, paths: str) -> None:
        files: list[FilePayload] = []
        for path in filter(None, map(str.strip, paths.splitlines())):
            data = await self._sandbox.read(posixpath.join(self._sandbox.repo_dir, path), LARGEST_UPLOAD)
            kind = mimetypes.guess_type(path)[0] or "application/octet-stream"
            files.append({"name": posixpath.basename(path), "mimeType": kind, "buffer": data})
        try:
            async with self.page.expect_file_chooser() as chooser:
                await element.click()
        except TimedOut:
            raise ActionFailed("A click on that element asks for no file.") from None
        await (await chooser.value).set_files(files)

    async def _scroll(self, direction: str) -> None:
        if direction.lower() not in SCROLLS:
            raise ActionFailed(f"scroll takes a ref, or as text one of {', '.join(SCROLLS)}.")
        across, down = SCROLLS[direction.lower()]
        await self.page.mouse.wheel(across * 600, down * 600)

    async def _wait(self, text: str) -> None:
        if (seconds := re.fullmatch(r"(\d{1,2}(?:\.\d+)?)s?", text)) and float(seconds[1]) <= LONGEST_WAIT:
            await asyncio.sleep(float(seconds[1]))
        elif not await until(lambda: is_shown(self.page, text), WAIT_SECONDS):
            raise ActionFailed(f"{text!r} did not appear in {WAIT_SECONDS} s.")

    def _tab_number(self, text: str) -> int:
        for number in self.window.tabs:
            if text.strip().removeprefix("t") == str(number):
                return number
        raise ActionFailed(f"Give a tab's number as text: {', '.join(map(str, sorted(self.window.tabs)))}.")

    def _note_value(self, value: object) -> None:
        self.window.notes.add("value", shown_value(value))
