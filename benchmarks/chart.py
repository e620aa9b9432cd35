"""The chart of context and bill over 1,000 turns."""

import json
import subprocess
from pathlib import Path

from benchmarks.environments import python_with
from benchmarks.peers import PEERS
from benchmarks.results import Results
from benchmarks.scratch import DRIVERS
from benchmarks.sections import LENGTHS, OURS, job_key

CHART = Path(__file__).parent.parent / "docs/images/context-and-bill.svg"


def draw(results: Results, path: Path = CHART) -> None:
    curves = {}
    for agent in (OURS, *PEERS):
        saved = results.load(agent)
        if played := [saved[key] for turns in LENGTHS if (key := job_key("reading", turns)) in saved]:
            turns = played[-1]["turns"]
            curves[agent if turns == LENGTHS[-1] else f"{agent} (run to {turns})"] = played[-1]["curve"]
    path.parent.mkdir(parents=True, exist_ok=True)
    # Beside Longleash, matplotlib would bring numpy, which other libraries then import: that would skew the times.
    python = python_with("chart", ["matplotlib"])
    subprocess.run([python, DRIVERS / "plot.py", path], input=json.dumps(curves), text=True, check=True)
