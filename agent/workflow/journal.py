"""Decides which recorded call, if any, stands for a call that the script makes. No I/O."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import takewhile

from agent.workflow.events import Request
from agent.workflow.state import Call, WorkflowState


@dataclass
class Asked:
    """A call of this pass that has yet to be matched to a record, or started."""

    number: int
    request: Request
    newest_branch: int
    """When the last call that had left a branch by then had ended."""
    newest_named: int = 0
    """The same, among the branches that the request names."""
    key: str = field(init=False)

    def __post_init__(self) -> None:
        self.key = self.request.key


class Journal:
    """The records that this pass has not claimed yet."""

    def __init__(self, state: WorkflowState, fetched_from: Callable[[Call], list[str]]) -> None:
        self._state, self._fetched_from = state, fetched_from
        self._by_key: dict[str, dict[str, Call]] = defaultdict(dict)
        self._by_label: dict[tuple[str, str | None], dict[str, Call]] = defaultdict(dict)
        self._failed_at: dict[tuple[str, str | None], int] = {}
        self._replayed_at: dict[str, int] = {}
        """By key: when the latest of the successes that this pass has claimed was made."""
        self._first_new_shared: int | None = None
        for call in sorted(state.calls.values(), key=lambda call: (call.status != "done", call.last_use)):
            if call.status == "failed":
                self._failed_at.setdefault((call.made.key, call.label), call.ended_at)
            else:
                self._by_key[call.made.key][call.id] = self._by_label[call.made.key, call.label][call.id] = call

    def may_have(self, asked: Asked) -> bool:
        return bool(self._by_key.get(asked.key))

    def claim(self, asked: Asked, *, any_label: bool, replayed_up_to: float = math.inf) -> Call | None:
        """Identical calls take the records one each: their own label's first, and `any_label` as a last resort.

        Another label's record is free only once the replay has passed the place where that label asked for it.
        """
        label = asked.request.label
        candidates: Iterable[Call] = self._by_label[asked.key, label].values()
        if any_label:
            # A success that began before this label's failure ended was a sibling's, and no retry of it.
            failed_at = self._failed_at.get((asked.key, label), 0)
            if failed_at and replayed_up_to < math.inf:
                return None  # A sibling that had waited for the failed call's slot may yet ask for its own record.
            passed = takewhile(lambda call: call.made_at < replayed_up_to, self._by_key[asked.key].values())
            candidates = (call for call in passed if call.made_at > failed_at)
        if call := next((call for call in candidates if self._stands(call, asked)), None):
            del self._by_key[asked.key][call.id], self._by_label[asked.key, call.label][call.id]
            if call.ended:
                self._replayed_at[asked.key] = max(self._replayed_at.get(asked.key, 0), call.made_at)
        return call

    def starts_anew(self, asked: Asked) -> None:
        if asked.request.shared and (self._first_new_shared is None or asked.number < self._first_new_shared):
            self._first_new_shared = asked.number

    def _stands(self, call: Call, asked: Asked) -> bool:
        """A record is stale once anything that it built on, or would have, has been redone."""
        if call.made.shared and self._first_new_shared is not None and self._first_new_shared < asked.number:
            return False
        if call.ended and call.ended_at < (asked.newest_branch if call.ended.browsed else asked.newest_named):
            return False
        built_on = call.built_on if call.ended else call.built_on + self._fetched_from(call)
        others = (self._state.calls[other] for other in built_on)
        return all(self._still_holds(other) for other in others if not self._was_retried(other, call))

    def _was_retried(self, failed: Call, dependent: Call) -> bool:
        """A failure whose retry stands is never run again, so what built on its branch stands too."""
        if failed.status != "failed" or failed.made.shared:
            return False
        return failed.made.key == dependent.made.key or self._replayed_at.get(failed.made.key, 0) > failed.ended_at

    def _still_holds(self, call: Call) -> bool:
        # A shared call that failed is redone or stands as its retry, so the one before it is what counts.
        while call.made.shared and call.status == "failed":
            if not call.made.built_on:
                return True
            call = self._state.calls[call.made.built_on[0]]
        return call.id in self._state.current
