"""Workflows against the bare calls that their children stand for. Each time is that of a whole process."""

import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from benchmarks.peers import sandbox_image
from benchmarks.play import Figures
from benchmarks.players import Obedient
from benchmarks.scratch import DRIVERS, Failed, Scratch, scratch
from benchmarks.sections import Bench
from benchmarks.standin import MODEL, StandIn, stand_in

CONCURRENCY = 8
SCRIPT = """\
import asyncio

async def main():
    await register_workflow({{"name": "fan-out", "phases": [{{"title": "work"}}]}})
    await pipeline(range({count}), lambda number: agent(f{prompt!r}, mode={mode!r}))

asyncio.run(main())
"""


def workflows(bench: Bench) -> None:
    """100 children against `docker run`, and 1,000 lite ones against litellm and against their replay."""
    bench.results.save("measures", "children", bench.in_rounds(partial(children, bench.size(100))))
    bench.results.save("measures", "lite", bench.in_rounds(partial(lite_children, bench.size(1000))))


def children(count: int) -> Figures:
    with scratch() as place, stand_in(Obedient()) as model:
        _, figures = fan_out(place, model, count, "Run this.\n$ echo {number}", None)
    return figures | {"bare": bare_containers(count)}


def lite_children(count: int) -> Figures:
    with scratch() as place, stand_in(Obedient()) as model:
        run_id, figures = lite_calls(place, model, count)
        replay = place.agent("resume", run_id, model=model)
        if replay.json["replayed"] != count or model.exchanges():
            raise Failed("The replay asked the model again.")
        bare = place.run(sys.executable, DRIVERS / "bare_litellm.py", MODEL, model.url, count, CONCURRENCY)
    return figures | {"replay": replay.seconds, "bare": bare.seconds}


def tenfold(bench: Bench) -> None:
    """10,000 lite children, whose time and memory are set against those of 1,000."""
    with scratch() as place, stand_in(Obedient()) as model:
        bench.results.save("measures", "lite tenfold", lite_calls(place, model, bench.size(10_000))[1])


def lite_calls(place: Scratch, model: StandIn, count: int) -> tuple[str, Figures]:
    return fan_out(place, model, count, "Classify item {number}.", "lite")


def fan_out(place: Scratch, model: StandIn, count: int, prompt: str, mode: str | None) -> tuple[str, Figures]:
    """The run's id, and its figures."""
    script = place.write("fan_out.py", SCRIPT.format(count=count, prompt=prompt, mode=mode))
    ran = place.agent("workflow", "run", script, "--concurrency", CONCURRENCY, model=model)
    if ran.json["children"] != {"done": count}:
        raise Failed(f"Of {count} children: {ran.json['children']}")
    rss = max(exchange.rss for exchange in model.exchanges())
    return ran.json["run_id"], {"count": count, "seconds": ran.seconds, "rss": rss}


def bare_containers(count: int) -> float:
    command = ["docker", "run", "--rm", "--network=none", sandbox_image(), "echo"]
    started = time.monotonic()
    with ThreadPoolExecutor(CONCURRENCY) as pool:
        list(pool.map(lambda number: subprocess.check_output([*command, str(number)]), range(count)))
    return time.monotonic() - started
