"""One browser context: its tabs, its dialogs, and what has happened in it."""

import asyncio
import time
from dataclasses import dataclass, field

from playwright.async_api import (
    BrowserContext,
    CDPSession,
    ConsoleMessage,
    Dialog,
    Download,
    Page,
    Request,
    Response,
    WebError,
)

from agent.sandbox.browser.arguments import ActionFailed
from agent.sandbox.browser.chromium import Chromium, quietly

ACTION_MS = 5_000
NAVIGATION_MS = 30_000
QUIET_SECONDS = 0.1
SETTLE_SECONDS = 3
MOST_NOTES = 8
PROBLEMS = ("console_error", "failed_request")


@dataclass
class Notes:
    """Named facts, of which a noisy page may give only a few of each kind."""

    texts: dict[str, list[str]] = field(default_factory=dict)
    dropped: dict[str, int] = field(default_factory=dict)
    dialogs: int = 0

    def add(self, kind: str, text: str) -> None:
        known = self.texts.setdefault(kind, [])
        if text in known:
            return
        if len(known) < MOST_NOTES:
            known.append(text)
        else:
            self.dropped[kind] = self.dropped.get(kind, 0) + 1

    def lines(self, *kinds: str) -> list[str]:
        lines = []
        for kind in kinds or self.texts:
            lines += [f"{kind}: {text}" for text in self.texts.get(kind, [])]
            lines += [f"{kind}: and {self.dropped[kind]} more"] if kind in self.dropped else []
        return lines


class Window:
    def __init__(self, chromium: Chromium, context: BrowserContext, devtools: CDPSession, last_tab: int) -> None:
        self.context, self._devtools, self._downloads = context, devtools, chromium.downloads
        self.proxy = chromium.proxy()
        self.tabs: dict[int, Page] = {}
        """By a number that is never used again. The last is the active one."""
        self.last_tab = last_tab
        self.statuses: dict[Page, int] = {}
        self.notes = Notes()
        self.dialogs: list[Dialog] = []
        self.accepts_dialogs = False
        self.dialog_opened = asyncio.Event()
        self._busy: dict[Request | Download, float] = {}
        self._last_activity = 0.0
        self._id = ""
        context.set_default_timeout(ACTION_MS)
        context.set_default_navigation_timeout(NAVIGATION_MS)
        context.on("page", self._on_tab)
        context.on("dialog", self._on_dialog)
        context.on("console", self._on_console)
        context.on("weberror", self._on_exception)
        context.on("request", self._on_request)
        context.on("response", self._on_response)
        context.on("requestfinished", self._on_finished)
        context.on("requestfailed", self._on_failed)

    @classmethod
    async def open(cls, chromium: Chromium, last_tab: int = 0) -> Window:
        browser = await chromium.running()
        context = await browser.new_context(proxy=chromium.proxy(), viewport={"width": 1280, "height": 720})
        window = cls(chromium, context, await browser.new_browser_cdp_session(), last_tab)
        first = await context.new_cdp_session(await context.new_page())
        window._id = (await first.send("Target.getTargetInfo"))["targetInfo"]["browserContextId"]
        await first.detach()
        return window

    @property
    def is_alive(self) -> bool:
        return bool(self.context.browser and self.context.browser.is_connected())

    @property
    def active(self) -> int:
        if not self.tabs:
            raise ActionFailed("No page is open. Open a url.")
        return next(reversed(self.tabs))

    @property
    def page(self) -> Page:
        return self.tabs[self.active]

    @property
    def status(self) -> int | None:
        return self.statuses.get(self.page) if self.page.url.startswith("http") else None

    async def settle(self) -> None:
        """Waits a little for what an action set off: requests, downloads, new tabs."""
        self._last_activity = time.monotonic()
        async with quietly(SETTLE_SECONDS):
            while await self._is_stirring():
                await asyncio.sleep(QUIET_SECONDS / 4)
        # Whatever is still going, such as a long poll, should not hold up the next action too.
        self._busy.clear()

    async def close(self) -> None:
        async with quietly():
            await self._devtools.detach()
            await self.context.close()

    async def _is_stirring(self) -> bool:
        if self._busy or time.monotonic() - self._last_activity < QUIET_SECONDS:
            return True
        # Playwright tells of a new tab only once its page has begun to arrive.
        targets = (await self._devtools.send("Target.getTargets"))["targetInfos"]
        tabs = sum(target["type"] == "page" and target.get("browserContextId") == self._id for target in targets)
        return tabs != len(self.tabs) or bool(self._busy)

    def _on_tab(self, page: Page) -> None:
        self.last_tab = number = self.last_tab + 1
        if self.tabs:
            self.notes.add("tabs", f"{number} opened")
        self.tabs[number] = page
        page.on("close", lambda _: self._on_tab_closed(number))
        page.on("crash", self._on_crash)
        page.on("download", self._on_download)

    def _on_tab_closed(self, number: int) -> None:
        page = self.tabs.pop(number)
        self.statuses.pop(page, None)
        # Its requests are never reported as ended.
        self._busy.clear()
        self.dialogs = [dialog for dialog in self.dialogs if dialog.page is not page]
        self.notes.add("tabs", f"{number} closed")

    async def _on_crash(self, page: Page) -> None:
        self.notes.add("note", f"the page {page.url} crashed, perhaps out of memory")
        async with quietly():
            await page.close()

    async def _on_dialog(self, dialog: Dialog) -> None:
        self.notes.dialogs += 1
        is_question = dialog.type in ("confirm", "prompt") or self.notes.dialogs > MOST_NOTES
        if is_question and not self.accepts_dialogs:
            self.dialogs.append(dialog)
            self.dialog_opened.set()
            return
        # An alert leaves nothing to decide, unless it keeps coming.
        self.notes.add("dialog", f'{dialog.type} "{dialog.message}" (accepted)')
        async with quietly():
            await dialog.accept(dialog.default_value)

    async def _on_download(self, download: Download) -> None:
        self._on_start(download)
        path = f"{self._downloads}/{download.suggested_filename}"
        async with quietly(600):
            failure = await download.failure()
            self.notes.add("download", f"{download.url} failed: {failure}" if failure else path)
        self._on_finished(download)

    def _on_console(self, message: ConsoleMessage) -> None:
        # A failed request is noted anyway, with its URL.
        if message.type in ("error", "assert") and not message.text.startswith("Failed to load resource"):
            self.notes.add("console_error", message.text)

    def _on_exception(self, thrown: WebError) -> None:
        places = [line.strip() for line in (thrown.error.stack or "").splitlines() if line.lstrip().startswith("at ")]
        name = thrown.error.name or "Error"
        self.notes.add("console_error", " ".join([f"Uncaught {name}: {thrown.error.message}", *places[:1]]))

    def _on_request(self, request: Request) -> None:
        if request.resource_type not in ("eventsource", "media"):
            self._on_start(request)

    def _on_start(self, work: Request | Download) -> None:
        self._busy[work] = self._last_activity = time.monotonic()

    def _on_finished(self, work: Request | Download) -> None:
        if self._busy.pop(work, None):
            self._last_activity = time.monotonic()

    async def _on_response(self, response: Response) -> None:
        request = response.request
        if "x-longleash-refused" in response.headers:
            self.notes.add("failed_request", f"{request.method} {request.url} blocked by the sandbox")
        elif response.status >= 400 and not request.is_navigation_request():
            self.notes.add("failed_request", f"{request.method} {request.url} {response.status}")
        if request.is_navigation_request():
            async with quietly():
                if not request.frame.parent_frame:
                    self.statuses[request.frame.page] = response.status
                elif response.status >= 400:
                    self.notes.add("failed_request", f"{request.method} {request.url} {response.status}")

    def _on_failed(self, request: Request) -> None:
        self._on_finished(request)
        if request.failure != "net::ERR_ABORTED":
            self.notes.add("failed_request", f"{request.method} {request.url} {explained(request.failure or '')}")


def explained(text: str) -> str:
    return text.replace("net::ERR_TUNNEL_CONNECTION_FAILED", "blocked by the sandbox, or unreachable")
