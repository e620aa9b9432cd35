"""What both the model's actions and page checks do with a page."""

import asyncio
import json
import posixpath
import re
import time
from collections.abc import Awaitable, Callable
from urllib.parse import quote, urljoin

from playwright.async_api import Error, Locator, Page

from agent.sandbox.browser.arguments import ActionFailed
from agent.sandbox.browser.chromium import quietly
from agent.sandbox.browser.window import Window, explained

POLL_SECONDS = 0.05
SCHEME = re.compile(r"(https?|file|data|about):", re.IGNORECASE)
HINDRANCE = re.compile(r"- (.*intercepts pointer events|element is (?:not \w+|outside of the viewport))")
# innerText knows what is hidden, but not what is in a shadow root.
VISIBLE_TEXT = """() => {
    const texts = [(document.body ?? document.documentElement).innerText ?? document.documentElement.textContent];
    const visit = root => root.querySelectorAll('*').forEach(({ shadowRoot }) => {
        if (!shadowRoot) return;
        for (const node of shadowRoot.childNodes) {
            const isText = node.nodeType === Node.TEXT_NODE;
            if ((isText ? shadowRoot.host : node).checkVisibility?.()) texts.push(isText ? node.data : node.innerText);
        }
        visit(shadowRoot);
    });
    visit(document);
    return texts.filter(text => text?.trim()).join('\\n');
}"""
KEYS = {"ctrl": "Control", "cmd": "Meta", "esc": "Escape", "return": "Enter"} | {
    side: f"Arrow{side.title()}" for side in ("up", "down", "left", "right")
}
OPTIONS = "element => element.options && [...element.options].map(option => [option.label, option.value])"


async def go_to(window: Window, url: str | None, folder: str) -> None:
    """Opens it in the active tab, or with no `url` loads the page again."""
    page = window.page
    if "#" not in (url or ""):
        window.statuses.pop(page, None)
    try:
        if url:
            await page.goto(whole_url(url.strip(), page.url, folder), wait_until="domcontentloaded")
        else:
            await page.reload(wait_until="domcontentloaded")
    except Error as error:
        if "Download is starting" not in error.message:
            # Chromium's error page is still on its way, and would cut the next navigation short.
            await window.settle()
            raise


def whole_url(url: str, current: str, folder: str) -> str:
    if SCHEME.match(url):
        return url
    if "://" in url:
        raise ActionFailed("Open an http, https or file URL.")
    if url.startswith(("/", "?", "#")) and current.startswith("http") and not url.startswith(f"{folder}/"):
        return urljoin(current, url)
    if url.startswith(("/", "./")) or re.fullmatch(r"(?!localhost)([\w-]+/)*[\w-]+\.html?", url):
        return f"file://{quote(posixpath.join(folder, url))}"
    return f"http://{url}" if re.match(r"localhost|[\d.]+\b|[^/]*:\d", url) else f"https://{url}"


async def text_of(page: Page) -> str:
    """What a reader sees, in frames and shadow roots too."""
    texts = [await page.evaluate(VISIBLE_TEXT)]
    for frame in page.frames[1:]:
        async with quietly():
            if await (await frame.frame_element()).is_visible():
                texts.append(await frame.evaluate(VISIBLE_TEXT))
    return "\n".join(map(str, texts))


async def is_shown(page: Page, text: str) -> bool:
    """In any case, since style sheets change that."""
    return " ".join(text.split()).casefold() in " ".join((await text_of(page)).split()).casefold()


async def until(holds: Callable[[], Awaitable[object]], seconds: float) -> bool:
    """Whether it comes true in time. An error counts as not yet, unless it lasts."""
    deadline = time.monotonic() + seconds
    while True:
        is_last = time.monotonic() >= deadline
        try:
            if await holds():
                return True
        except Error:
            if is_last:
                raise
        if is_last:
            return False
        await asyncio.sleep(POLL_SECONDS)


def reason(error: Error) -> str:
    """Playwright's message without its long log, except for what stood in the way."""
    first = re.sub(r"^\w+\.\w+: ", "", error.message).partition("\n")[0]
    return explained(" ".join([first, *HINDRANCE.findall(error.message)[-1:]]))


def shown_value(value: object) -> str:
    try:
        return json.dumps(value, ensure_ascii=False, default=str)
    except ValueError:
        return repr(value)


async def select(element: Locator, wanted: str) -> None:
    """Several options go on a line each."""
    options = await element.evaluate(OPTIONS)
    if options is None:
        raise ActionFailed("That is no <select>. Click it, then click an option.")
    if not all(any(name in option for option in options) for name in wanted.split("\n")):
        raise ActionFailed(f"No such option. It has: {', '.join(label for label, _ in options[:50])}")
    await element.select_option(wanted.split("\n"))


def key_name(text: str) -> str:
    """`ctrl+a` and `enter` as Playwright spells them."""
    return re.sub(r"\w{2,}", lambda key: KEYS.get(key[0].lower(), key[0][0].upper() + key[0][1:]), text)
