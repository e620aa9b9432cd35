"""Plays a job to an agent, and turns the stand-in's log into figures."""

import itertools
import statistics
from collections import Counter, defaultdict
from typing import Any

from benchmarks import players
from benchmarks.bill import CACHED, NEW, OUTPUT
from benchmarks.jobs import TICKET, Job
from benchmarks.scratch import Failed, Ran, scratch
from benchmarks.standin import Exchange, stand_in

Figures = dict[str, Any]
CURVE_EVERY = 10


def play_longleash(job: Job) -> Figures:
    with scratch(job.files) as place, stand_in(players.Longleash(job)) as model:
        ran = place.agent("run", place.write("ticket.md", TICKET), model=model)
        return figures_of(job, ran, model.exchanges())


def figures_of(job: Job, ran: Ran, exchanges: list[Exchange]) -> Figures:
    confirm(job, exchanges)
    gaps = gaps_of(exchanges)
    turns = len(job.turns)
    return {
        "turns": turns,
        "requests": len(exchanges),
        "bill": round(sum(exchange.charge.bill for exchange in exchanges)),
        "first_request": exchanges[0].arrived - ran.started,
        "mean_gap": statistics.mean(gaps),
        "median_gap": statistics.median(gaps),
        "waiting": sum(gaps),
        "seconds": ran.seconds,
        "peak_context": max(exchange.charge.context for exchange in exchanges),
        "rss": max(exchange.rss for exchange in exchanges),
        "early": _at_turn(exchanges, turns // 10, turns // 10),
        "late": _at_turn(exchanges, turns, turns // 10),
        "bill_by_part": _bill_by_part(exchanges),
        "by_kind": _by_kind(exchanges),
        "curve": _curve(exchanges),
    }


def confirm(job: Job, exchanges: list[Exchange]) -> None:
    if faults := [fault for exchange in exchanges for fault in exchange.reply.faults]:
        raise Failed(f"{len(faults)} requests were wrong. The first: {faults[0]}")
    if (played := exchanges[-1].reply.turn if exchanges else 0) != len(job.turns):
        raise Failed(f"The agent ended after {played} of {len(job.turns)} turns.")


def gaps_of(exchanges: list[Exchange]) -> list[float]:
    """From each reply to the next request."""
    return [after.arrived - before.answered for before, after in itertools.pairwise(exchanges)]


def _at_turn(exchanges: list[Exchange], turn: int, span: int) -> Figures:
    """Time is the mean over the `span` turns before this one; context and memory are the peaks so far."""
    so_far = [exchange for exchange in exchanges if exchange.reply.turn <= turn]
    recent = [exchange for exchange in so_far if exchange.reply.turn > turn - span]
    return {
        "mean_gap": statistics.mean(gaps_of(recent) or [0]),
        "peak_context": max((exchange.charge.context for exchange in so_far), default=0),
        "rss": max((exchange.rss for exchange in so_far), default=0),
    }


def _bill_by_part(exchanges: list[Exchange]) -> dict[str, int]:
    parts: Counter[str] = Counter()
    for exchange in exchanges:
        charge = exchange.charge
        parts.update({f"new: {part}": NEW * tokens for part, tokens in charge.new.items()})
        parts.update({"cached": CACHED * charge.cached, "output": OUTPUT * charge.output})
    return {part: round(bill) for part, bill in parts.most_common()}


def _by_kind(exchanges: list[Exchange]) -> dict[str, Figures]:
    """For each kind of reply: the bill for the request that led to it, and the wait that followed it."""
    kinds: dict[str, Figures] = defaultdict(lambda: {"count": 0, "bill": 0, "waiting": 0})
    for exchange, gap in zip(exchanges, [*gaps_of(exchanges), 0], strict=True):
        kind = kinds[exchange.reply.kind]
        kind["count"] += 1
        kind["bill"] += round(exchange.charge.bill)
        kind["waiting"] += gap
    return dict(kinds)


def _curve(exchanges: list[Exchange]) -> dict[str, list[int]]:
    """For every ten turns, the largest request and the bill so far."""
    curve: dict[str, list[int]] = {"turn": [], "context": [], "bill": []}
    bill = 0.0
    for _, grouped in itertools.groupby(exchanges, lambda exchange: max(0, exchange.reply.turn - 1) // CURVE_EVERY):
        group = list(grouped)
        bill += sum(exchange.charge.bill for exchange in group)
        curve["turn"].append(group[-1].reply.turn)
        curve["context"].append(max(exchange.charge.context for exchange in group))
        curve["bill"].append(round(bill))
    return curve
