"""An environment's variables, whose values may refer to the sandbox in devcontainer.json's notation."""

import os
import re
from collections.abc import Mapping

from agent.sandbox import Sandbox

REFERENCE = re.compile(r"\$\{(?:containerEnv:(?P<variable>\w+)(?::(?P<default>[^}]*))?|(?P<folder>\w+))\}")


async def set_variables(sandbox: Sandbox, variables: Mapping[str, str]) -> None:
    if not variables:
        return
    listing = os.fsdecode((await sandbox.call(["env", "-0"], cwd="/")).stdout)
    present = dict(entry.partition("=")[::2] for entry in listing.split("\0"))
    folders = {
        "containerWorkspaceFolder": sandbox.repo_dir,
        "containerWorkspaceFolderBasename": os.path.basename(sandbox.repo_dir),
        "stateFolder": sandbox.state_dir,
    }

    def value_of(match: re.Match[str]) -> str:
        if match["folder"]:
            return folders.get(match["folder"], match[0])
        return present.get(match["variable"], match["default"] or "")

    values = {name: REFERENCE.sub(value_of, value) for name, value in variables.items()}
    if "PATH" in values and sandbox.bin_dir not in values["PATH"].split(":"):
        values["PATH"] += f":{sandbox.bin_dir}"
    sandbox.variables |= values
