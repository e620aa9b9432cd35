"""The sections that play jobs: to Longleash, and to the peers."""

import statistics
import sys
from collections.abc import Callable
from dataclasses import dataclass

from benchmarks.jobs import JOBS, Job
from benchmarks.peers import DEEPAGENTS, MINI, PEERS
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

    def play(self, agent: str, name: str, turns: int, repeats: int = 1, *, timed: bool = True) -> None:
        play: Callable[[Job], Figures] = play_longleash if agent == OURS else PEERS[agent].play
        runs = [play(JOBS[name](self.size(turns, least=10))) for _ in range(repeats)]
        typical = sorted(runs, key=lambda run: run["mean_gap"])[repeats // 2]
        medians = {time: statistics.median(run[time] for run in runs) for time in TIMES}
        untimed = {figure: value for figure, value in typical.items() if figure in UNTIMED}
        self.results.save(agent, job_key(name, turns), typical | medians if timed else untimed)
        print(f"  {agent}: {job_key(name, turns)}, {typical['seconds']:.0f} s", file=sys.stderr)


def job_key(name: str, turns: int) -> str:
    return f"{name}, {turns} turns"


def job(bench: Bench) -> None:
    """The job, played to Longleash at 10, 40, 200 and 1,000 turns."""
    for turns in LENGTHS:
        bench.play(OURS, "reading", turns, bench.repeats if turns == TIMED_LENGTH else 1)
    bench.results.save("measures", "import litellm", {"seconds": import_seconds(bench.repeats)})


def peers(bench: Bench) -> None:
    """The job at 200 turns, timed on each peer."""
    for peer in PEERS.values():
        # No target rests on OpenHands' time, and it is the slowest.
        bench.play(peer.name, "reading", TIMED_LENGTH, bench.repeats if peer in (MINI, DEEPAGENTS) else 1)


def others(bench: Bench) -> None:
    """The four other jobs, played to Longleash."""
    for name, turns in OTHER_JOBS.items():
        bench.play(OURS, name, turns)


def bills(bench: Bench) -> None:
    """Each job on each peer, unless its bill is saved. It keeps no times, so it can run on a busy machine."""
    for name, turns in [*(("reading", turns) for turns in LENGTHS), *OTHER_JOBS.items()]:
        for peer in PEERS.values():
            saved = bench.results.load(peer.name).get(job_key(name, turns), {})
            if turns > peer.most_turns or saved.get("version") == peer.version:
                continue
            if name == "many short steps":  # A peer has no steps, so to it this is the reading job again.
                same = bench.results.load(peer.name)[job_key("reading", turns)]
                bench.results.save(peer.name, job_key(name, turns), same)
            else:
                bench.play(peer.name, name, turns, timed=False)
