"""mini-swe-agent with its default configuration, in Docker, saving its trajectory after each turn."""

import os
import subprocess
import sys
from pathlib import Path

import yaml
from minisweagent.agents.default import DefaultAgent
from minisweagent.config import builtin_config_dir
from minisweagent.environments.docker import DockerEnvironment
from minisweagent.models.litellm_model import LitellmModel

model_name, url, ticket, state = sys.argv[1:]
config = yaml.safe_load((builtin_config_dir / "mini.yaml").read_text())
config["model"]["model_kwargs"] |= {"api_base": url, "api_key": "unused"}
# It must be told the window of a model that litellm does not know. This is the one that Longleash assumes.
config["model"]["context_window"] = 128_000
model = LitellmModel(model_name=f"openai/{model_name}", cost_tracking="ignore_errors", **config["model"])
sandbox = DockerEnvironment(
    image=os.environ["IMAGE"], cwd="/repo", run_args=["--rm", "--network=none"], **config["environment"]
)
try:
    subprocess.run(["docker", "cp", "-q", ".", f"{sandbox.container_id}:/repo"], check=True)
    DefaultAgent(model, sandbox, output_path=Path(state, "trajectory.json"), **config["agent"]).run(ticket)
finally:
    subprocess.run(["docker", "rm", "-f", sandbox.container_id], check=True)
    sandbox.container_id = None
