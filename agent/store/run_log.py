"""The right to write to one run, which one process holds at a time."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, Self

from filelock import FileLock, Timeout

from agent.errors import RunBusy
from agent.events import Event
from agent.masking import Masker
from agent.store.database import Store

Listener = Callable[[Event], None]

# Readers take the lock for an instant to see whether it is free, and must not be mistaken for an owner.
PATIENCE_SECONDS = 0.3


def is_owned(store: Store, run_id: str) -> bool:
    try:
        with _lock(store, run_id).acquire(timeout=0):
            return False
    except Timeout:
        return True


def _lock(store: Store, run_id: str) -> FileLock:
    return FileLock(store.home / "locks" / run_id, thread_local=False)


class RunLog:
    """Stamps, masks and stores each event, then tells the listeners. The lock goes when the process does."""

    def __init__(self, store: Store, run_id: str, patience: float = PATIENCE_SECONDS) -> None:
        self.store = store
        self.run_id = run_id
        self.mask = Masker({})
        self.listeners: list[Listener] = []
        self._lock = _lock(store, run_id)
        try:
            self._lock.acquire(timeout=patience)
        except Timeout:
            raise RunBusy(f"Run {run_id} is already at work in another process. See `agent status {run_id}`.") from None
        self._worked = 0.0
        self._since: float | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._lock.release()

    def read(self) -> Sequence[Event]:
        events = self.store.events(self.run_id)
        self._worked = events[-1].elapsed if events else 0
        return events

    def record[E: Event](self, event: E) -> E:
        event = scrubbed(event, self.mask).model_copy(update={"at": time.time(), "elapsed": self.elapsed})
        self.store.append(self.run_id, event)
        for listener in self.listeners:
            listener(event)
        return event

    @property
    def elapsed(self) -> float:
        # The monotonic clock stands still while the machine sleeps.
        return self._worked + (0 if self._since is None else time.monotonic() - self._since)

    @contextmanager
    def clock(self, *, running: bool) -> Iterator[None]:
        was_running = self._since is not None
        self._set_clock(running)
        try:
            yield
        finally:
            self._set_clock(was_running)

    def _set_clock(self, running: bool) -> None:
        self._worked, self._since = self.elapsed, time.monotonic() if running else None


def scrubbed[E: Event](event: E, mask: Masker) -> E:
    """The event with its secrets masked and its lone surrogates, which SQLite refuses, replaced."""

    def scrub(value: Any) -> Any:
        if isinstance(value, str):
            return mask(value if value.isascii() else value.encode(errors="replace").decode())
        if isinstance(value, dict):
            return {scrub(key): scrub(item) for key, item in value.items()}
        return [scrub(item) for item in value] if isinstance(value, list) else value

    with suppress(ValueError):  # which is how a lone surrogate shows itself
        if not mask.occurs_in(event.model_dump_json(), line_break="\\n"):
            return event
    return event.model_validate(scrub(event.model_dump()))
