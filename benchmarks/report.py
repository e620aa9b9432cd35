"""The saved figures as Markdown tables."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from benchmarks.peers import PEERS
from benchmarks.results import Results
from benchmarks.sections import LENGTHS, OTHER_JOBS, OURS, TIMED_LENGTH, job_key
from benchmarks.targets import Ratios, targets

Rows = Iterator[Sequence[str]]
NONE = "–"
AGENTS = (OURS, *PEERS)
# Ten times the input may take ten times as long. The margin is for noise.
MOST_GROWTH = 12


def report(results: Results) -> str:
    tables = {
        "Targets": _targets,
        "The job": _the_job,
        "Longleash by length of job": _lengths,
        "Other jobs": _other_jobs,
        f"Where Longleash's bill goes, by part of the request, at {TIMED_LENGTH} turns": _by_part,
        f"Where its bill and time go, by kind of reply, at {TIMED_LENGTH} turns": _by_kind,
        "Scale": _scale,
    }
    parts = [f"### {title}\n\n{_table(rows)}" for title, make in tables.items() if len(rows := list(make(results))) > 1]
    ours = [entry for name in (OURS, "measures", "scale") for entry in results.load(name).values()]
    return "\n\n".join([*parts, *sorted({f"Measured on {entry['date']}: {entry['machine']}." for entry in ours})])


def shown(value: float | None, unit: str) -> str:
    if value is None:
        return NONE
    if unit == "bytes":
        return f"{value / 2**20:.0f} MB"
    if unit == "tokens":
        return f"{value / 1e6:.2f}M" if value >= 1e6 else f"{value / 1e3:.{int(value < 1e5)}f}k"
    return f"{value:.2f} s" if value >= 1 else f"{value * 1e3:.{int(value < 0.1)}f} ms"


def _table(rows: list[Sequence[str]]) -> str:
    head, *body = rows
    return "\n".join(f"| {' | '.join(row)} |" for row in (head, ["---"] * len(head), *body))


def _cells(figures: dict[str, Any], **units: str) -> list[str]:
    return [shown(figures.get(name), unit) for name, unit in units.items()]


def _targets(results: Results) -> Rows:
    yield "Measure", "Longleash", "Against", "Ratio", "Required", "Aim", ""
    for target in targets(Ratios(results)):
        try:
            ours, other = target.figures()
        except KeyError:
            yield target.measure, NONE, NONE, NONE, target.required, target.aim, "not measured"
        else:
            figures = shown(ours, target.unit), shown(other, target.unit), f"{ours / other:.3f}"
            yield target.measure, *figures, target.required, target.aim, target.verdict(ours / other)


def _the_job(results: Results) -> Rows:
    bills = (f"Bill, {turns:,} turns" for turns in LENGTHS)
    yield "Agent", "Sandbox", "Time a turn", "Median", "First request", "Peak context", "Memory", *bills
    for agent in AGENTS:
        if saved := results.load(agent):
            peer, timed = PEERS.get(agent), saved.get(job_key("reading", TIMED_LENGTH), {})
            yield (
                *((f"{agent} {peer.version}", peer.sandbox) if peer else (agent, "Docker")),
                *_cells(timed, mean_gap="s", median_gap="s", first_request="s", peak_context="tokens", rss="bytes"),
                *(shown(saved.get(job_key("reading", turns), {}).get("bill"), "tokens") for turns in LENGTHS),
            )


def _lengths(results: Results) -> Rows:
    yield "Turns", "Requests", "Time a turn", "Median", "All waits", "First request", "Peak context", "Memory"
    for turns in LENGTHS:
        if played := results.load(OURS).get(job_key("reading", turns)):
            times = _cells(played, mean_gap="s", median_gap="s", waiting="s", first_request="s")
            sizes = _cells(played, peak_context="tokens", rss="bytes")
            yield f"{played['turns']:,}", f"{played['requests']:,}", *times, *sizes


def _other_jobs(results: Results) -> Rows:
    yield "Job", *(f"Bill, {agent}" for agent in AGENTS), "Against the cheapest", "Our time a turn", "Our peak context"
    for name, turns in OTHER_JOBS.items():
        played = [results.load(agent).get(job_key(name, turns), {}) for agent in AGENTS]
        ratio = NONE
        with suppress(KeyError):
            ours, cheapest = Ratios(results).bill(turns, name)
            ratio = f"{ours / cheapest:.2f}" + " (**dearer**)" * (ours > cheapest)
        if any(played):
            bills = (shown(figures.get("bill"), "tokens") for figures in played)
            yield job_key(name, turns), *bills, ratio, *_cells(played[0], mean_gap="s", peak_context="tokens")


def _by_part(results: Results) -> Rows:
    yield "Part", "Bill", "Share"
    played = results.load(OURS).get(job_key("reading", TIMED_LENGTH), {})
    for part, bill in played.get("bill_by_part", {}).items():
        yield part, shown(bill, "tokens"), f"{bill / played['bill']:.0%}"


def _by_kind(results: Results) -> Rows:
    yield "Reply", "Count", "Bill", "Share", "Wait after each", "Share of all waits"
    played = results.load(OURS).get(job_key("reading", TIMED_LENGTH), {})
    kinds = played.get("by_kind", {})
    waiting = sum(kind["waiting"] for kind in kinds.values())
    for name, kind in sorted(kinds.items(), key=lambda item: -item[1]["waiting"]):
        bill = shown(kind["bill"], "tokens"), f"{kind['bill'] / played['bill']:.0%}"
        time = shown(kind["waiting"] / kind["count"], "s"), f"{kind['waiting'] / waiting:.0%}"
        yield name, str(kind["count"]), *bill, *time


def _scale(results: Results) -> Rows:
    yield "Input", "Operation", "Command", "At ten times", "Python", "At ten times", "Growth"
    for unit, measured in results.load("scale").items():
        usual, tenfold = measured["sizes"]
        for operation, times in measured["operations"].items():
            cells = [shown(time, "s") for name in ("cli", "python") for time in times.get(name, (None, None))]
            growth = max(large / small for small, large in times.values())
            flag = " **faster than its input**" * (growth > MOST_GROWTH)
            yield f"{usual:,} and {tenfold:,} {unit}", operation, *cells, f"{growth:.1f}×{flag}"
