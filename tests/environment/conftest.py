from types import SimpleNamespace

import pytest

from agent.config import load_settings
from agent.runner.environment import describe_environment
from agent.runner.provision import provision, remove_cached_setups
from agent.sandbox import discard_sandbox
from agent.sandbox.network import Network
from agent.workspace import Origin, UserRepo
from tests.network.conftest import dns  # noqa: F401
from tests.support.sandboxes import unique_name


@pytest.fixture
def describe(tmp_path):
    """Takes a repo and flags as a run does."""

    async def describe(path, **flags):
        repo, origin = await UserRepo.open(path), Origin(tmp_path / unique_name())
        settings, _ = load_settings(repo.root, flags)
        baseline = await origin.take_baseline(repo, [])
        environment = await describe_environment(repo, settings, origin, baseline)
        return SimpleNamespace(settings=settings, origin=origin, baseline=baseline, environment=environment)

    return describe


@pytest.fixture
async def start(describe, agent_home):
    names, sandboxes = set(), []

    async def start(path, name=None, variables=(), **flags):
        run, name = await describe(path, **{"sandbox": "docker", **flags}), name or unique_name()
        names.add(name)
        environment = run.environment.model_copy(update={"variables": run.environment.variables | dict(variables)})
        network, progress = Network(run.settings.network, run.settings.allow_hosts), []
        place = await provision(
            *(name, run.settings, environment, run.origin, run.baseline, network),
            progress=progress.append,
            started=lambda: progress.append("started"),
        )
        sandboxes.append(place.sandbox)

        async def sh(command):
            return (await place.sandbox.call(["bash", "-c", f"exec 2>&1; {command}"])).stdout.decode().strip()

        ran_setup = any(line.startswith("Setting up") for line in progress)
        facts = {"name": name, "network": network, "progress": progress, "ran_setup": ran_setup}
        return SimpleNamespace(**vars(place), **facts, commit=run.baseline.commit, sh=sh)

    yield start
    for sandbox in sandboxes:
        await sandbox.close()
    for name in names:
        await discard_sandbox(name)
    await remove_cached_setups(older_than=0)
