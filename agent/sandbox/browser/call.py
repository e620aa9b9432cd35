"""One call of the browser tool: the action, then a report of what the page is like now."""

import asyncio
from collections.abc import Coroutine
from typing import Any

from playwright.async_api import Error

from agent.errors import SandboxError, SandboxLost
from agent.sandbox.browser.arguments import ActionFailed, BrowserArguments
from agent.sandbox.browser.chromium import Chromium, quietly
from agent.sandbox.browser.pages import reason
from agent.sandbox.browser.privacy import Privacy
from agent.sandbox.browser.session import PageFroze, Session
from agent.sandbox.browser.snapshots import Snapshot, clipped, fitting
from agent.sandbox.browser.window import Notes

ACTION_SECONDS = 90
SLOW_SNAPSHOT_SECONDS = 2
LOOKING = ("snapshot", "find", "read", "screenshot")


class Call:
    def __init__(self, session: Session, chromium: Chromium, privacy: Privacy, limit: int) -> None:
        self.session, self.window = session, session.window
        self._chromium, self._privacy, self._limit = chromium, privacy, limit
        self.error: str | None = None
        self.body: str | None = None
        self.image: bytes | None = None
        self._start: int | None = None
        self._titles: dict[int, str] = {}

    async def make(self, arguments: BrowserArguments) -> None:
        arguments = arguments.model_copy(update={"ref": bare_ref(arguments.ref)})
        before = self.session.refs.snapshot.text
        async with asyncio.timeout(ACTION_SECONDS):
            if await self._answer_dialog(arguments):
                await self._attempt((self._look if arguments.action in LOOKING else self.session.perform)(arguments))
            # The value is what `eval` is for, and a snapshot of a large page would bury it.
            answered = arguments.action == "eval" and "value" in self.window.notes.texts and not self.error
            if self.body is None and self._start is None and self.image is None and not answered:
                is_local = arguments.ref or arguments.action in ("eval", "scroll", "resize", "press")
                await self._attempt(self._follow_up(before if is_local and not self.error else None))
            await self._attempt(self._read_titles())

    def report(self) -> str:
        notes, self.window.notes = self.window.notes, Notes()
        fields = [f"error: {self.error}"] if self.error else []
        values = [f"value: {value}" for value in notes.texts.pop("value", [])]
        fields += self._describe_page(tabs_changed="tabs" in notes.texts) + notes.lines()
        lines = fitting([self._privacy.masked(field).replace("\n", " ") for field in fields], self._limit // 2)
        lines += [clipped(self._privacy.masked(value), self._limit // 4) for value in values]
        room = self._limit - sum(len(line.encode(errors="replace")) + 1 for line in lines) - 20
        if self._start is not None:
            lines += ["snapshot:", self.session.refs.snapshot.view(room, self._start) or "(empty)"]
        return "\n".join([*lines, self.body] if self.body else lines)

    async def _attempt(self, work: Coroutine[Any, Any, None]) -> None:
        try:
            await self._unless_dialog(work)
        except SandboxLost:
            raise
        except PageFroze as error:
            self.error = str(error)
        except (ActionFailed, SandboxError) as error:
            self.error = self.error or str(error)
        except Error as error:
            self.error = self.error or reason(error)

    async def _unless_dialog(self, work: Coroutine[Any, Any, None]) -> None:
        """A dialog stops its page, and with it any call to the page, until the model has answered."""
        if self.window.dialogs:
            work.close()
            return
        self.window.dialog_opened.clear()
        task, dialog = asyncio.create_task(work), asyncio.create_task(self.window.dialog_opened.wait())
        try:
            await asyncio.wait([task, dialog], return_when=asyncio.FIRST_COMPLETED)
            if task.done():
                task.result()
        finally:
            task.cancel()
            dialog.cancel()

    async def _answer_dialog(self, arguments: BrowserArguments) -> bool:
        """Whether the action is still to be carried out."""
        dialogs, action = self.window.dialogs, arguments.action
        if not dialogs:
            if action in ("accept", "dismiss"):
                self.window.notes.add("note", "no dialog is open")
        elif action == "close" or (action == "open" and arguments.url):
            # The page could ask again for ever, so this is the way out.
            asking = {dialog.page for dialog in dialogs if dialog.page}
            dialogs.clear()
            for page in asking:
                await page.close()
            return action == "open"
        elif action in ("accept", "dismiss"):
            dialog = dialogs.pop(0)
            answer = dialog.default_value if arguments.text is None else self._privacy.to_type(arguments.text)
            async with quietly():
                await (dialog.accept(answer) if action == "accept" else dialog.dismiss())
        else:
            self.error = "Nothing was done: accept or dismiss the dialog first."
        return action not in ("accept", "dismiss")

    async def _look(self, arguments: BrowserArguments) -> None:
        session, page = self.session, self.window.page
        match arguments.action:
            case "screenshot":
                self.image = await self._privacy.screenshot(page, whole=arguments.text == "full")
            case "read":
                self.body = await self._read()
            case "find" if not arguments.text:
                raise ActionFailed("find needs text.")
            case _ if arguments.text:
                self.body = (await self._recent_snapshot()).find(arguments.text, self._limit // 2)
            case _ if arguments.ref:
                self._start = (await self._recent_snapshot()).line_of(arguments.ref)
            case _:
                await session.take_snapshot()
                self._start = 0

    async def _recent_snapshot(self) -> Snapshot:
        if self.session.refs.snapshot.seconds < SLOW_SNAPSHOT_SECONDS:
            return await self.session.take_snapshot()
        self.window.notes.add("note", "this large page is shown as of its last snapshot")
        return self.session.refs.snapshot

    async def _read(self) -> str:
        text = (await self.session.read()).encode(errors="replace")
        room = self._limit * 3 // 4
        if len(text) <= room:
            return f"text:\n{text.decode()}"
        path = f"{self._chromium.folder}/page.txt"
        await self._chromium.sandbox.write(path, text)
        return f"text:\n{text[:room].decode(errors='ignore')}\n[cut; all {len(text):,} bytes are in {path}]"

    async def _follow_up(self, known: str | None) -> None:
        """`known` is a snapshot that the model has seen, and need not see again."""
        self.session.refs.forget()
        for is_last in (False, False, True):
            await self.window.settle()
            if not self.window.tabs:
                return
            try:
                snapshot = await self.session.take_snapshot()
                break
            except Error:  # The page moved on or closed under us.
                if is_last:
                    raise
        if snapshot.text == known:
            self.body = "snapshot: unchanged"
        else:
            self._start = 0

    async def _read_titles(self) -> None:
        for number, page in reversed(list(self.window.tabs.items())):
            async with quietly(1):
                self._titles[number] = await page.title()

    def _describe_page(self, *, tabs_changed: bool) -> list[str]:
        window = self.window
        fields = [
            f'dialog: {dialog.type} "{dialog.message}" is open: accept or dismiss it' for dialog in window.dialogs
        ]
        if not window.tabs:
            return fields
        facts = {"url": window.page.url, "status": window.status, "title": self._titles.get(window.active)}
        fields += [f"{name}: {value}" for name, value in facts.items() if value]
        if len(window.tabs) > 1 or tabs_changed:
            for number, page in sorted(window.tabs.items()):
                mark = " (active)" if number == window.active else ""
                fields.append(f'tab {number}{mark}: "{self._titles.get(number, "")}" {page.url}')
        return fields


def bare_ref(ref: str | None) -> str | None:
    """Models also write `[ref=e2]` and `@e2`."""
    return ref and ref.strip(" []@").removeprefix("ref=")
