"""The targets, each a ratio of two saved figures. Lower is better."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from typing import Any

from benchmarks.peers import DEEPAGENTS, MINI, PEERS
from benchmarks.results import Results
from benchmarks.sections import OURS, TIMED_LENGTH, job_key

Pair = tuple[float, float]


@dataclass(frozen=True)
class Target:
    measure: str
    unit: str
    required: str
    aim: str
    figures: Callable[[], Pair]
    """Ours, and what it is set against. Raises KeyError if either has not been measured."""

    def verdict(self, ratio: float) -> str:
        if ratio > Fraction(self.required):
            return "**missed**"
        return "aim met" if ratio <= Fraction(self.aim) else "met"


@dataclass(frozen=True)
class Ratios:
    results: Results

    def job(self, agent: str, turns: int, name: str = "reading") -> Any:
        return self.results.load(agent)[job_key(name, turns)]

    def measure(self, name: str) -> Any:
        return self.results.load("measures")[name]

    def at_scale(self, unit: str, operation: str, interface: str = "cli") -> float:
        return float(self.results.load("scale")[unit]["operations"][operation][interface][-1])

    def bill(self, turns: int, name: str = "reading") -> Pair:
        """Every peer that can do the job must have been measured, or the cheapest might be left out."""
        bills = [self.job(peer.name, turns, name)["bill"] for peer in PEERS.values()]
        return self.job(OURS, turns, name)["bill"], min(bills)

    def turn(self, peer: str) -> Pair:
        return self.job(OURS, TIMED_LENGTH)["mean_gap"], self.job(peer, TIMED_LENGTH)["mean_gap"]

    def growth(self, figure: str) -> Pair:
        longest = self.job(OURS, 1000)
        return longest["late"][figure], longest["early"][figure]

    def first_request(self) -> Pair:
        return self.job(OURS, TIMED_LENGTH)["first_request"], self.measure("import litellm")["seconds"]

    def command(self, name: str) -> Pair:
        return self.at_scale("stored runs", name), self.measure("import beside commands")["seconds"]

    def within(self, name: str, ours: str, other: str) -> Pair:
        return self.measure(name)[ours], self.measure(name)[other]

    def sandbox(self) -> Pair:
        return self.at_scale("files", "sandbox ready", "python"), self.at_scale("files", "git clone --no-local")

    def tenfold(self, figure: str) -> Pair:
        return self.measure("lite tenfold")[figure], self.measure("lite")[figure]


def targets(of: Ratios) -> Iterator[Target]:
    for turns, required, aim in ((1000, "1/3", "1/4"), (200, "1/3", "1/4"), (40, "2/3", "1/2"), (10, "1.15", "1")):
        measure = f"bill at {turns:,} turns, against the cheapest peer"
        yield Target(measure, "tokens", required, aim, partial(of.bill, turns))
    yield Target("time a turn, against mini-swe-agent, both in Docker", "s", "1/6", "1/12", partial(of.turn, MINI.name))
    yield Target("the same against deepagents with no sandbox", "s", "1.5", "1/2", partial(of.turn, DEEPAGENTS.name))
    for name, figure, unit in (
        ("time a turn", "mean_gap", "s"),
        ("peak context", "peak_context", "tokens"),
        ("memory", "rss", "bytes"),
    ):
        yield Target(f"{name} at turn 1,000, against turn 100", unit, "1.5", "1.1", partial(of.growth, figure))
    yield Target("first model request, against `import litellm`", "s", "1.25", "1", of.first_request)
    for name in ("--help", "list", "status", "plan show"):
        measure = f"`{name}` with 1,000 stored runs, against that import"
        yield Target(measure, "s", "1/6", "1/12", partial(of.command, name))
    for measure, required, aim, figures in (
        ("100 children with one command each, against `docker run`", "2", "1", ("children", "seconds", "bare")),
        ("1,000 lite children, against bare litellm calls", "2", "1.3", ("lite", "seconds", "bare")),
        ("replay of those 1,000, against their first run", "1/8", "1/20", ("lite", "replay", "seconds")),
    ):
        yield Target(measure, "s", required, aim, partial(of.within, *figures))
    yield Target("a sandbox ready on 50,000 files, against `git clone --no-local`", "s", "2", "1", of.sandbox)
    for name, figure, unit in (("time", "seconds", "s"), ("memory", "rss", "bytes")):
        # In proportion is 10. The margin is for noise.
        yield Target(f"{name} of 10,000 lite children, against 1,000", unit, "12", "10", partial(of.tenfold, figure))
