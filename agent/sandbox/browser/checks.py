"""The host's side of `check-page`: the steps of one check, in a context of its own."""

import asyncio
import shlex
from functools import reduce
from typing import Final, Literal

from playwright.async_api import Error, Frame, Locator
from pydantic import BaseModel, Field, ValidationError

from agent.errors import InputError, SandboxError, SandboxLost, explain
from agent.sandbox import Channel
from agent.sandbox.browser.arguments import ActionFailed
from agent.sandbox.browser.chromium import Chromium, quietly
from agent.sandbox.browser.pages import go_to, is_shown, key_name, reason, select, text_of, until
from agent.sandbox.browser.privacy import Privacy
from agent.sandbox.browser.snapshots import clipped
from agent.sandbox.browser.window import PROBLEMS, Window

LARGEST_REQUEST = 1_000_000
SPARE_SECONDS = 60
CONTROLS: Final = ("button", "link", "textbox", "combobox", "checkbox", "radio")
Step = (
    tuple[Literal["click", "press", "text", "no-text", "visible", "js"], str]
    | tuple[Literal["type", "select"], str, str]
)


class Request(BaseModel):
    url: str
    folder: str
    steps: list[Step] = Field(max_length=200)
    no_errors: bool
    status: int | None
    timeout: float = Field(gt=0, le=600)


async def serve_check(channel: Channel, chromium: Chromium, privacy: Privacy) -> tuple[int, str]:
    """The command's exit code and message."""
    line = await channel.read_line(LARGEST_REQUEST)
    try:
        request = Request.model_validate_json(line)
        check = PageCheck(await Window.open(chromium), privacy, request)
    except SandboxLost:
        raise
    except ValidationError as error:
        return 2, f"check-page: {explain(error)}"
    except (Error, SandboxError, InputError) as error:
        return 2, f"check-page: {reason(error) if isinstance(error, Error) else error}"
    try:
        return await check.run()
    finally:
        await check.window.close()


class PageCheck:
    def __init__(self, window: Window, privacy: Privacy, request: Request) -> None:
        self.window, self._privacy, self._request = window, privacy, request
        self._doing = "opening the page"
        window.accepts_dialogs = True
        window.context.set_default_timeout(request.timeout * 1000)

    async def run(self) -> tuple[int, str]:
        try:
            await self._take_steps()
        except ActionFailed as error:
            failure = str(error)
        except Error as error:
            failure = reason(error)
        except TimeoutError:
            failure = "the page froze"
        else:
            return 0, "ok"
        if not self.window.is_alive:
            return 2, "check-page: the browser crashed or was killed. Run the check again."
        lines = [f"FAILED {self._doing}: {failure}", *self.window.notes.lines()]
        async with quietly():
            if self.window.tabs:
                lines += [
                    f"url: {self.window.page.url}",
                    f"text: {' '.join((await text_of(self.window.page)).split())}",
                ]
        return 1, "\n".join(clipped(self._privacy.masked(line), 1500) for line in lines)

    async def _take_steps(self) -> None:
        request, window = self._request, self.window
        async with asyncio.timeout(SPARE_SECONDS):
            await go_to(window, request.url, request.folder)
            await window.settle()
        if window.status != request.status if request.status else self._is_error_page():
            raise ActionFailed(f"the status is {window.status}")
        for number, (name, *values) in enumerate(request.steps, 1):
            self._doing = f"step {number} of {len(request.steps)}, {shlex.join([f'--{name}', values[0]])}"
            async with asyncio.timeout(request.timeout + SPARE_SECONDS):
                await self._take(name, *values)
        if request.no_errors and (window.notes.lines(*PROBLEMS) or self._is_error_page()):
            self._doing = "--no-errors"
            raise ActionFailed(f"the page had errors; its status is {window.status}")

    def _is_error_page(self) -> bool:
        return (self.window.status or 0) >= 400 and self.window.status != self._request.status

    async def _take(self, name: str, subject: str, text: str = "") -> None:
        window, seconds = self.window, self._request.timeout
        match name:
            case "text" if not await until(lambda: is_shown(window.page, subject), seconds):
                raise ActionFailed("the page does not show it")
            case "no-text" if not await until(lambda: self._is_absent(subject), seconds):
                raise ActionFailed("the page shows it")
            case "js" if not await until(lambda: self._is_true(subject), seconds):
                raise ActionFailed("it is not true")
            case "visible":
                await self._wait_for(subject)
            case "click":
                await (await self._one(subject)).click()
            case "type":
                await (await self._one(subject)).fill(self._privacy.to_type(text))
                await self._privacy.note_passwords(window.page)
            case "select":
                await select(await self._one(subject), text)
            case "press":
                await window.page.keyboard.press(key_name(subject))
        if name in ("click", "type", "select", "press"):
            await window.settle()

    async def _is_absent(self, text: str) -> bool:
        return not await is_shown(self.window.page, text)

    async def _is_true(self, expression: str) -> bool:
        value = await self.window.page.evaluate_handle(expression)
        return bool(await value.evaluate("value => !!value"))

    async def _one(self, target: str) -> Locator:
        found = await self._wait_for(target)
        if (count := await found.count()) > 1:
            raise ActionFailed(f"{count} elements match. Use a CSS selector that matches one")
        return found

    async def _wait_for(self, target: str) -> Locator:
        found = await self._find(target)
        if not found and await until(lambda: self._find(target), self._request.timeout):
            found = await self._find(target)
        if not found:
            raise ActionFailed("no visible element has that label or text, or matches it as a selector")
        return found

    async def _find(self, target: str) -> Locator | None:
        for frame in self.window.page.frames:
            for candidate in candidates(frame, target):
                async with quietly():  # Most labels are not valid as a selector.
                    if await (visible := candidate.filter(visible=True)).count():
                        return visible
        return None


def candidates(frame: Frame, target: str) -> list[Locator]:
    """The likeliest meaning first: "Save" is the button, even under a heading that says the same."""
    controls = reduce(Locator.or_, (frame.get_by_role(role, name=target, exact=True) for role in CONTROLS))
    fields = frame.get_by_label(target, exact=True).or_(frame.get_by_placeholder(target, exact=True))
    return [controls, fields, frame.get_by_text(target, exact=True), frame.locator(target)]
