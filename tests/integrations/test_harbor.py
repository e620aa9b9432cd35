"""`harbor run` on a local task. The container borrows this machine's Python, so that nothing is downloaded."""

import json
import sys
from pathlib import Path

from agent.sandbox import default_image
from tests.integrations.tools import ROOT, output_of, tool, validate_atif
from tests.support.repos import write_files

SCRIPT = """
planner:
  - {tool: submit_plan, arguments: {steps: [{goal: Greet, success: It greets, checks: [grep hello greeting]}]}}
  - {tool: conclude, arguments: {status: done, summary: Greeted.}}
executor:
  - {tool: shell, arguments: {command: "echo hello $(cat name) > /app/greeting; rm name; touch /etc/greeted"}}
  - {tool: finish_step, arguments: {status: done, summary: Greeted.}}
"""
DOCKERFILE = """FROM {base}
WORKDIR /app
RUN git init -q && echo data.bin > .gitignore && git add . && git -c user.name=n -c user.email=e commit -qm theirs \\
 && echo world > name && touch data.bin
"""
VERIFIER = """#!/bin/bash
cd /app
[ "$(cat greeting) $(git log --format=%s)" = "hello world theirs" ] && [ ! -e name ] && ls data.bin /etc/greeted
echo $(($? == 0)) > /logs/verifier/reward.txt
"""


async def test_harbor_drives_the_agent_and_reads_its_trajectory(tmp_path):
    (script := tmp_path / "script.yaml").write_text(SCRIPT)
    borrowed = {ROOT, script, Path(sys.prefix), Path(sys.base_prefix)}
    service = {"network_mode": "none", "volumes": [f"{path}:{path}:ro" for path in sorted(borrowed)]}
    files = {
        "instruction.md": "Greet whoever `name` names; it's $(easy).",
        "task.toml": 'version = "1.0"\n',
        "environment/Dockerfile": DOCKERFILE.format(base=await default_image(print)),
        "environment/docker-compose.yaml": json.dumps({"services": {"main": service}}),
        "tests/test.sh": VERIFIER,
    }
    task = write_files(tmp_path / "greet", files)
    plugins = {"cliPluginsExtraDirs": [str(ROOT / ".tools/compose/bin")]}
    docker = write_files(tmp_path / "docker", {"config.json": json.dumps(plugins)})

    said = output_of(
        *(tool("harbor", "harbor"), "run", "--path", task, "--jobs-dir", tmp_path / "jobs", "--yes"),
        *("--agent", "agent.integrations.harbor:Longleash", "--model", f"script:{script}"),
        *("--ak", "skip_install=true", "--ak", f"python={sys.executable}", "--ak", "flags=--max-turns 9"),
        env={"DOCKER_CONFIG": str(docker), "HOME": str(tmp_path)},
        cwd=tmp_path,
    )

    (trial,) = tmp_path.glob("jobs/*/greet*/")
    result = json.loads((trial / "result.json").read_text())
    assert result["exception_info"] is None, said
    assert result["verifier_result"]["rewards"] == {"reward": 1} and result["agent_result"]["metadata"]["verified"]
    validate_atif(trial / "agent/trajectory.json")
