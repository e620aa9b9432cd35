"""Runs setup commands, and clears their secrets from what they wrote."""

import re
from collections.abc import Mapping

from agent.config import SECONDS
from agent.errors import InputError
from agent.events import SetupEnded
from agent.masking import Masker, spellings
from agent.records import Environment
from agent.runner.provision.inspection import inspect
from agent.sandbox import Progress, Sandbox, observe_output
from agent.sandbox.network import Network
from agent.workspace.paths import some

LONGEST_COMMAND = SECONDS["h"]
SHOWN = 2000
RETRY_WARNING = re.compile(r"^ *WARNING: Retrying \(.*\n", re.MULTILINE)  # pip's, five for each refusal


async def run_setup(
    sandbox: Sandbox,
    environment: Environment,
    network: Network,
    secrets: Mapping[str, str],
    mask: Masker,
    progress: Progress,
) -> SetupEnded:
    """Returns what makes the result incomplete. The sandbox is left with a wide network, so it must be restarted."""
    wide = network.for_setup()
    await wide.attach(sandbox)
    problems, refused = [], []
    for command in environment.setup:
        progress(mask(f"Setting up: {command}"))
        result = await sandbox.run(command, cwd=sandbox.repo_dir, env=dict(secrets), timeout=LONGEST_COMMAND)
        traffic = wide.drain()
        network.report(traffic)
        refused += traffic.grantable
        blocked = ""
        if traffic.grantable:
            blocked = f" Setup was refused {some(traffic.grantable)}; a private host needs --allow-host."
        if result.exit_code == 0:
            problems += [mask(blocked.strip())] if blocked else []
            continue
        if traffic.refused and network.policy.mode == "none":
            blocked = " It needs the network, which is off."
        ending = "ran for an hour" if result.timed_out else f"exited with {result.exit_code}"
        ending = "ran out of memory" if result.out_of_memory else ending
        output = RETRY_WARNING.sub("", observe_output(result.output, mask, SHOWN)).strip()
        if environment.source != "proposed":
            fix = "Mend it, or give another with --setup."
            raise InputError(mask(f"The setup command `{command}` {ending}.{blocked} {fix}\n{output}".strip()))
        problems.append(
            mask(f"The proposed setup `{command}` {ending}, so dependencies may be missing.{blocked}\n{output}")
        )
    return SetupEnded(problems=problems, refused=refused)


async def scrub_secrets(sandbox: Sandbox, secrets: Mapping[str, str], since: int, mask: Masker) -> list[str]:
    """Package managers like to save a token beside what it fetched. Returns what the user should be told."""
    if not secrets:
        return []
    # With no sandbox the rest of the disk is the user's own.
    roots = [sandbox.repo_dir, sandbox.state_dir, "~"] if sandbox.backend == "none" else ["/"]
    needles = sorted({*spellings(value) for value in secrets.values()})
    found = await inspect(sandbox, "scrub", roots=roots, since=since, secrets=needles)
    if found["failed"]:
        raise InputError(
            mask(f"Setup wrote {some(found['failed'])}, which cannot be cleared of its secrets. Have it remove that.")
        )
    written = [path for path in found["scrubbed"] if not path.startswith(f"{sandbox.state_dir}/out/")]
    return [mask(f"Setup wrote its secret into {some(written)}; it was blanked out there.")] if written else []
