"""The other agents: each is installed in an environment of its own, and started by its file in drivers/."""

import asyncio
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from agent.sandbox import default_image
from benchmarks import players
from benchmarks.jobs import TICKET, Job
from benchmarks.play import Figures, figures_of
from benchmarks.scratch import DRIVERS, Failed, scratch
from benchmarks.standin import MODEL, stand_in

ENVIRONMENTS = Path(__file__).parent / ".peers"
PYTHON = "3.12"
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
    most_turns: int = 1000

    @property
    def version(self) -> str:
        return self.packages[0].partition("==")[2]

    @property
    def environment(self) -> Path:
        return ENVIRONMENTS / self.name

    def install(self) -> None:
        marker = self.environment / "installed.txt"
        if marker.exists() and marker.read_text().split() == list(self.packages):
            return
        print(f"Installing {' '.join(self.packages)} into {self.environment}", file=sys.stderr)
        if not (uv := shutil.which("uv", path=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")):
            raise Failed("The peers are installed with uv. Run `pip install -e '.[benchmarks]'`.")
        subprocess.run([uv, "venv", "-q", "--allow-existing", "--python", find_python(), self.environment], check=True)
        install = [uv, "pip", "install", "-q", "--compile-bytecode", "--python", str(self.environment)]
        subprocess.run([*install, *self.packages], check=True)
        marker.write_text("\n".join(self.packages))

    def play(self, job: Job) -> Figures:
        self.install()
        with scratch(job.files) as place, stand_in(self.player(job, repo=str(place.repo))) as model:
            (state := place.folder / "state").mkdir()
            # With a home and a tmux server of its own, it finds none of the user's settings and leaves nothing.
            own = {"HOME": str(state), "TMUX_TMPDIR": str(state), "XDG_CONFIG_HOME": str(state)}
            docker = {"IMAGE": sandbox_image(), "DOCKER_CONFIG": os.getenv("DOCKER_CONFIG", f"{Path.home()}/.docker")}
            command = (self.environment / "bin/python", DRIVERS / self.driver)
            ran = place.run(*command, MODEL, model.url, TICKET, state, model=model, env=QUIET | own | docker)
            return figures_of(job, ran, model.exchanges()) | {"version": self.version}


MINI = Peer(
    "mini-swe-agent",
    ("mini-swe-agent==2.4.6",),
    "mini_swe_agent.py",
    players.MiniSweAgent,
    sandbox="Docker",
    most_turns=200,  # It never prunes, so at 1,000 turns it would send over a million tokens a request.
)
OPENHANDS = Peer(
    "openhands", ("openhands-sdk==1.58.2", "openhands-tools==1.58.2"), "openhands_sdk.py", players.OpenHands
)
DEEPAGENTS = Peer(
    "deepagents",
    ("deepagents==0.7.32", "langchain-openai", "langgraph-checkpoint-sqlite"),
    "deep_agents.py",
    players.DeepAgents,
)
PEERS = {peer.name: peer for peer in (MINI, OPENHANDS, DEEPAGENTS)}


def find_python() -> str:
    """OpenHands needs 3.12. uv looks on PATH and can download one, but does not see pyenv's inactive versions."""
    versions = Path(os.getenv("PYENV_ROOT", Path.home() / ".pyenv"), "versions")
    return str(max(versions.glob(f"{PYTHON}.*/bin/python"), default=PYTHON))


@cache
def sandbox_image() -> str:
    """Longleash's default image, built now if need be so that no timed run builds it."""
    return asyncio.run(default_image(lambda line: print(line, file=sys.stderr)))
