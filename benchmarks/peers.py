"""The other agents: each is installed in an environment of its own, and started by its file in drivers/."""

import asyncio
import os
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from agent.sandbox import default_image
from benchmarks import players
from benchmarks.environments import python_with
from benchmarks.jobs import TICKET, Job
from benchmarks.play import Figures, figures_of
from benchmarks.scratch import DRIVERS, scratch
from benchmarks.standin import MODEL, stand_in

QUIET = {
    "DO_NOT_TRACK": "1",
    "ANONYMIZED_TELEMETRY": "false",
    "OTEL_SDK_DISABLED": "true",
    "LANGSMITH_TRACING": "false",
    "HF_HUB_OFFLINE": "1",
    "MSWEA_SILENT_STARTUP": "1",
    "OPENHANDS_SUPPRESS_BANNER": "1",
}


@dataclass(frozen=True)
class Peer:
    name: str
    packages: tuple[str, ...]
    driver: str
    player: type[players.PeerPlayer]
    sandbox: str = "none"
    python: str = sys.executable

    @property
    def version(self) -> str:
        return self.packages[0].partition("==")[2]

    def play(self, job: Job) -> Figures:
        python = python_with(self.name, self.packages, self.python)
        with scratch(job.files) as place, stand_in(self.player(job, repo=str(place.repo))) as model:
            (state := place.folder / "state").mkdir()
            # With a home and a tmux server of its own, it finds none of the user's settings and leaves nothing.
            own = {"HOME": str(state), "TMUX_TMPDIR": str(state), "XDG_CONFIG_HOME": str(state)}
            docker = {"IMAGE": sandbox_image(), "DOCKER_CONFIG": os.getenv("DOCKER_CONFIG", f"{Path.home()}/.docker")}
            command = (python, DRIVERS / self.driver)
            ran = place.run(*command, MODEL, model.url, TICKET, state, model=model, env=QUIET | own | docker)
            return figures_of(job, ran, model.exchanges()) | {"version": self.version}


MINI = Peer(
    "mini-swe-agent",
    ("mini-swe-agent==3.1.0",),
    "mini_swe_agent.py",
    players.MiniSweAgent,
    sandbox="Docker",
)
OPENHANDS = Peer(
    "openhands",
    ("openhands-sdk==1.73.1", "openhands-tools==1.73.1"),
    "openhands_sdk.py",
    players.OpenHands,
    python="3.14",  # One of its dependencies has no build for 3.15.
)
DEEPAGENTS = Peer(
    "deepagents",
    ("deepagents==0.7.61", "langchain-openai", "langgraph-checkpoint-sqlite"),
    "deep_agents.py",
    players.DeepAgents,
)
PEERS = {peer.name: peer for peer in (MINI, OPENHANDS, DEEPAGENTS)}


@cache
def sandbox_image() -> str:
    """Longleash's default image, built now if need be so that no timed run builds it."""
    return asyncio.run(default_image(lambda line: print(line, file=sys.stderr)))
