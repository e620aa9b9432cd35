"""Keeps passwords and secrets out of what the browser shows, in text and in screenshots."""

import json
import re
from urllib.parse import quote, quote_plus

from playwright.async_api import FloatRect, Locator, Page

from agent.masking import Masker
from agent.sandbox import Sandbox
from agent.sandbox.browser.chromium import quietly

HIDDEN = "[password]"
VALUES = "fields => fields.map(field => field.value)"
MOST_PASSWORDS = 100
DISTINCTIVE_LENGTH = 8
# Vision models refuse larger images.
LARGEST_PICTURE: FloatRect = {"x": 0, "y": 0, "width": 4000, "height": 7800}


class Privacy:
    def __init__(self, sandbox: Sandbox, mask: Masker) -> None:
        self._sandbox, self._mask = sandbox, mask
        self._passwords: dict[str, None] = {}

    @property
    def secrets(self) -> dict[str, str]:
        return {name: value for name, value in self._sandbox.variables.items() if self._mask(value) != value}

    def to_type(self, text: str) -> str:
        """A model knows a secret only by its name."""
        named = re.fullmatch(r"\$\{?(\w+)\}?|\[secret:(\w+)\]", text)
        return self.secrets.get(named[1] or named[2], text) if named else text

    async def note_passwords(self, page: Page) -> None:
        """They are remembered, since a page may later reveal one or put it in a URL."""
        for frame in page.frames:
            async with quietly():
                for value in await frame.locator("input[type=password]").evaluate_all(VALUES):
                    if isinstance(value, str) and value.strip():
                        self._passwords[value] = None
        self._passwords = dict.fromkeys(list(self._passwords)[-MOST_PASSWORDS:])

    def masked(self, text: str) -> str:
        text = self._mask(text)
        for password in sorted(self._passwords, key=len, reverse=True):
            spaced = " ".join(password.split())
            spellings = {password, spaced, quote(password, errors="replace"), quote_plus(password, errors="replace")}
            spellings |= {json.dumps(spaced, ensure_ascii=False)[1:-1], spaced.replace("'", "''")}
            if found := sorted((spelling for spelling in spellings if spelling in text), key=len, reverse=True):
                text = re.sub(pattern_for(password, "|".join(map(re.escape, found))), rf"\1{HIDDEN}", text)
        return text

    async def screenshot(self, page: Page, *, whole: bool) -> bytes:
        covered = await self._places_of_secrets(page) if self.secrets else []
        return await page.screenshot(
            full_page=whole, clip=LARGEST_PICTURE, mask=covered, mask_color="black", timeout=30_000
        )

    async def _places_of_secrets(self, page: Page) -> list[Locator]:
        places = []
        for frame in page.frames:
            places += [frame.get_by_text(spelling) for spelling in self._mask.names if self._is_ours(spelling)]
            fields = frame.locator("input, textarea")
            values = await fields.evaluate_all(VALUES)
            places += [fields.nth(index) for index, value in enumerate(values) if self._mask(value) != value]
        return places

    def _is_ours(self, spelling: str) -> bool:
        """The host's own keys are masked too, but must not be sent into the sandbox to be looked for."""
        return self._mask.names[spelling] in self.secrets


def pattern_for(password: str, spellings: str) -> str:
    if len(password) >= DISTINCTIVE_LENGTH and not password.isalpha():
        return f"()(?:{spellings})"
    # One like "admin" is also a word on the page, so it is hidden only as a field's value or in a URL's query.
    value_of_field = r'textbox\b.*: "?|/placeholder: .*\n *- text: "?'
    return rf'(?m)({value_of_field}|[?&][^\s=&]*=)(?:{spellings})(?="?$|[&#\s])'
