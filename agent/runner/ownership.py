"""Making a run, and taking it in hand."""

import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from agent import events
from agent.config import Settings
from agent.masking import Masker
from agent.runner.result import RunResult
from agent.runner.state import RunState
from agent.runner.ticket import title_of
from agent.store import RunLog, Store

Watcher = Callable[[RunState, events.Event], None]
"""Hears of each new event, with the state that it led to."""


def new_run_id() -> str:
    return secrets.token_hex(4)


@contextmanager
def owning[S: RunState](
    store: Store, run_id: str, kind: type[S], watcher: Watcher | None = None
) -> Iterator[tuple[RunLog, S]]:
    """The run's log, and a state that follows it. Raises RunBusy if the run has an owner."""
    with RunLog(store, run_id) as log:
        state = kind(run_id, log.read())
        log.mask = masker_for(state.settings)
        log.listeners = [state.apply, partial(watcher, state)] if watcher else [state.apply]
        yield log, state


def create(log: RunLog, kind: str, started: events.RunStarted, settings: Settings, *more: events.Event) -> None:
    """Writes a new run's first events, all or none."""
    log.mask = masker_for(settings)
    with log.store.transaction():
        log.store.add_run(log.run_id, kind, started.parent, started.repo, title_of(log.mask(started.ticket)))
        for event in (started, events.Configured(settings=settings.model_dump(exclude_unset=True)), *more):
            log.record(event)


def configure(log: RunLog, settings: Settings) -> None:
    log.mask = masker_for(settings)
    log.record(events.Configured(settings=settings.model_dump(exclude_unset=True)))


def record_halt(log: RunLog, halt: events.Halted, result: Callable[[], RunResult]) -> RunResult:
    with log.store.transaction():
        log.record(halt)
        outcome = result()
        log.store.set_result(log.run_id, outcome.model_dump_json())
    return outcome


def masker_for(settings: Settings) -> Masker:
    return Masker.of_environment([*settings.secrets, *settings.setup_secrets])
