"""Refs that never come to mean another element.

Playwright counts its own from one again in each tab, and in a frame that loads a new page. Here each document gets
a prefix that is never used again.
"""

import re
import time
from collections.abc import Callable, Iterator
from itertools import count

from playwright.async_api import Error, Locator, Page

from agent.sandbox.browser.snapshots import Snapshot, stale

SNAPSHOT_MS = 60_000
REF = re.compile(r"\[ref=(f\d+|)(e\d+)\]")


class Refs:
    def __init__(self, masked: Callable[[str], str]) -> None:
        self.snapshot = Snapshot("")
        """The last one taken. Only its refs are good."""
        self._masked = masked
        self._unused: Iterator[str] = (f"f{number}" if number else "" for number in count())
        self._documents: dict[tuple[int, str, str], str] = {}
        self._ours: dict[str, str] = {}
        """Our prefix for each of Playwright's in the last snapshot."""
        self._tab = 0
        self._refused: str | None = None

    def forget(self) -> None:
        self.snapshot = Snapshot("")

    async def capture(self, page: Page, tab: int) -> Snapshot:
        started = time.monotonic()
        raw = await page.aria_snapshot(mode="ai", timeout=SNAPSHOT_MS)
        ours = {}
        for prefix, element in dict(reversed(REF.findall(raw))).items():
            document = (tab, prefix, await birth_of_document(page.get_by_ref(prefix + element)))
            if document not in self._documents:
                self._documents[document] = next(self._unused)
            ours[prefix] = self._documents[document]
        self._ours, self._tab = ours, tab
        self.snapshot = Snapshot(self._translated(raw), time.monotonic() - started)
        return self.snapshot

    async def element(self, page: Page, tab: int, ref: str) -> Locator:
        """The element, provided that it still is what the model saw: frameworks reuse one for other content."""
        record = self.snapshot.record_of(ref)
        if tab != self._tab:
            raise stale(ref)
        scope = self._locate(page, record[0] if record else ref)
        # A row whose clock ticks would never pass, so a second try takes the row as it is.
        insisting, self._refused = self._refused == ref, ref
        try:
            now = Snapshot(self._translated(await scope.aria_snapshot(mode="ai") if await scope.count() else ""))
        except Error:
            raise stale(ref) from None
        if not now.has(ref) or (record and not insisting and now.record_of(ref) != record):
            raise stale(ref)
        self._refused = None
        return self._locate(page, ref)

    def _locate(self, page: Page, ref: str) -> Locator:
        if parts := REF.fullmatch(f"[ref={ref}]"):
            for theirs, ours in self._ours.items():
                if ours == parts[1]:
                    return page.get_by_ref(theirs + parts[2])
        raise stale(ref)

    def _translated(self, raw: str) -> str:
        return self._masked(REF.sub(lambda ref: f"[ref={self._ours.get(ref[1], '?')}{ref[2]}]", raw))


async def birth_of_document(element: Locator) -> str:
    try:
        return str(await element.evaluate("() => performance.timeOrigin", timeout=2000))
    except Error:  # It is changing right now, so it counts as a new one.
        return str(time.monotonic())
