"""The sections that play jobs: to Longleash, and to the peers."""

import statistics
import sys
from collections.abc import Callable
from dataclasses import dataclass

from benchmarks.jobs import JOBS, Job
from benchmarks.peers import DEEPAGENTS, MINI, OPENHANDS, PEERS
from benchmarks.play import Figures, play_longleash
from benchmarks.results import Results
from benchmarks.scratch import import_seconds

OURS = "longleash"
LENGTHS = (10, 40, 200, 1000)
TIMED_LENGTH = 200
OTHER_JOBS = {"many short steps": 200, "three long steps": 300, "edits and tests": 200, "browsing": 40}
TIMES = ("first_request", "mean_gap", "median_gap", "waiting", "seconds")
UNTIMED = ("version", "turns", "requests", "bill", "bill_by_part", "peak_context", "rss", "curve")


@dataclass(frozen=True)
class Bench:
    results: Results
    repeats: int = 3
    quick: bool = False

    def size(self, full: int, least: int = 2) -> int:
        """A quick run only shows that a section works."""
        return max(least, full // 50) if self.quick else full

    def in_rounds(self, measure: Callable[[], Figures]) -> Figures:
        """The median of each figure. A round takes both sides of a ratio, since a machine's speed drifts."""
        rounds = [measure() for _ in range(self.repeats)]
        return {name: statistics.median(each[name] for each in rounds) for name in rounds[0]}

    def play(self, agent: str, name: str, turns: int) -> Figures:
        play: Callable[[Job], Figures] = play_longleash if agent == OURS else PEERS[agent].play
        figures = play(JOBS[name](self.size(turns, least=10)))
        print(f"  {agent}: {job_key(name, turns)}, {figures['seconds']:.0f} s", file=sys.stderr)
        return figures

    def play_once(self, agent: str, name: str, turns: int, *, timed: bool = True) -> None:
        figures = self.play(agent, name, turns)
        self.results.save(agent, job_key(name, turns), figures if timed else {key: figures[key] for key in UNTIMED})

    def race(self, *agents: str) -> None:
        """The timed job on each agent in turn, with a bare import in each round."""
        runs: dict[str, list[Figures]] = {agent: [] for agent in agents}

        def one_round() -> Figures:
            imported = {"seconds": import_seconds()}
            for agent in agents:
                runs[agent].append(self.play(agent, "reading", TIMED_LENGTH))
            return imported

        self.results.save("measures", "import litellm", self.in_rounds(one_round))
        for agent, played in runs.items():
            typical = sorted(played, key=lambda run: run["mean_gap"])[self.repeats // 2]
            medians = {time: statistics.median(run[time] for run in played) for time in TIMES}
            self.results.save(agent, job_key("reading", TIMED_LENGTH), typical | medians)


def job_key(name: str, turns: int) -> str:
    return f"{name}, {turns} turns"


def job(bench: Bench) -> None:
    """The job, played to Longleash at 10, 40, 200 and 1,000 turns."""
    for turns in LENGTHS:
        if turns == TIMED_LENGTH:
            bench.race(OURS)
        else:
            bench.play_once(OURS, "reading", turns)


def peers(bench: Bench) -> None:
    """The job at 200 turns, timed on each peer beside Longleash."""
    bench.race(OURS, MINI.name, DEEPAGENTS.name)
    # No target rests on OpenHands' time, and it is the slowest.
    bench.play_once(OPENHANDS.name, "reading", TIMED_LENGTH)


def others(bench: Bench) -> None:
    """The four other jobs, played to Longleash."""
    for name, turns in OTHER_JOBS.items():
        bench.play_once(OURS, name, turns)


def bills(bench: Bench) -> None:
    """Each job on each peer, unless its bill is saved. It keeps no times, so it can run on a busy machine."""
    for name, turns in [*(("reading", turns) for turns in LENGTHS), *OTHER_JOBS.items()]:
        for peer in PEERS.values():
            saved = bench.results.load(peer.name).get(job_key(name, turns), {})
            if saved.get("version") == peer.version:
                continue
            if name == "many short steps":  # A peer has no steps, so to it this is the reading job again.
                same = bench.results.load(peer.name)[job_key("reading", turns)]
                bench.results.save(peer.name, job_key(name, turns), same)
            else:
                bench.play_once(peer.name, name, turns, timed=False)
