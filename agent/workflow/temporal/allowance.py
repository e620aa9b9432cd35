"""The workflow's budget, dealt out in shares, so that it holds with no word to the coordinator before each turn.

It holds while the coordinator is dead, too: children go on until their shares are spent.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from agent.runner.run import Parked
from agent.runner.state import RunState
from agent.workflow.budget import Budget
from agent.workflow.temporal.parcels import Allowance


class Purse:
    def __init__(self, budget: Budget, concurrency: int) -> None:
        self.budget, self._concurrency = budget, concurrency
        self._children = 0
        self._held: dict[RunState, Allowance] = {}
        self._low: dict[RunState, Allowance] = {}
        """Halfway through each allowance, where it is topped up."""

    @contextmanager
    def shared_with_one_more(self) -> Iterator[None]:
        self._children += 1
        try:
            yield
        finally:
            self._children -= 1

    def renew(self, child: RunState) -> Allowance:
        """The child's allowance, which stays the same until it runs low."""
        with suppress(Parked):
            self.budget.check()
            if not self._low.get(child, Allowance()).covers(child.turns, child.known_cost):
                self._top_up(child)
            return self._held[child]
        return Allowance(more=False)

    def release(self, child: RunState) -> None:
        self._held.pop(child, None)
        self._low.pop(child, None)

    def _top_up(self, child: RunState) -> None:
        turns, cost = self.budget.left
        for other, allowance in self._held.items():
            if other is not child:
                turns -= max(0, allowance.turns - other.turns)
                cost -= max(0, allowance.cost - other.known_cost)
        shares = min(self._concurrency, 2 * self._children)  # with room for as many again to come
        turns, cost = math.ceil(turns / shares), cost / shares
        # It may have spent more of the last one than is known here, so that is never taken back.
        last = self._held.get(child, Allowance())
        self._held[child] = Allowance(
            turns=max(last.turns, child.turns + turns),
            cost=max(last.cost, child.known_cost + cost),
            more=turns > 0 and cost > 0,
        )
        self._low[child] = Allowance(turns=child.turns + math.ceil(turns / 2), cost=child.known_cost + cost / 2)
