"""A coordinator says what is to be done. Models, sandbox, network and secrets are the worker's own to choose."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from agent.config import Settings
from agent.events import Noticed
from agent.runner.environment.describe import with_usable_image
from agent.runner.environment.proposal import within
from agent.runner.groundwork import Groundwork
from agent.runner.state import RunState
from agent.runner.traffic import Traffic
from agent.runner.workbench import Workbench
from agent.sandbox.network import Network
from agent.store import RunLog

OF_THE_TASK = {"tags", "questions", "review_every", "check_timeout", "knowledge_tokens"}
# A child's settings are among its events, so these would reach the remote, and no child uses them.
UNUSED: dict[str, Any] = {"include": [], "mcp": {}, "use_mcp": [], "notify": None, "repos": {}}
NO_BUILD = "A worker does not build a repo's Dockerfile, so its default image stands in. Name an image with --image."


def wishes_of(settings: Settings) -> dict[str, Any]:
    return settings.model_dump(include={*OF_THE_TASK, "network", "max_cost", "workdir"})


def settings_for(own: Settings, wishes: Mapping[str, Any]) -> Settings:
    wished = Settings().overridden(wishes, "the coordinator's order")
    values: dict[str, Any] = wished.model_dump(include=OF_THE_TASK) | UNUSED
    values["max_cost"] = min(wished.max_cost, own.max_cost) if "max_cost" in own.model_fields_set else wished.max_cost
    if wished.network == "none":
        values["network"] = "none"
    if own.sandbox == "docker" and not own.image and not own.workdir:
        values["workdir"] = wished.workdir  # It goes with the coordinator's image, and is a path inside that.
    if own.setup is None:
        values["setup_secrets"] = []  # They are for setup commands that the worker's owner wrote.
    return own.overridden(values)


async def ground_for(own: Settings, ground: Groundwork) -> Groundwork:
    changes: dict[str, Any] = {"notices": []}
    if own.image:
        changes |= {"image": own.image, "dockerfile": None}
    elif ground.environment.dockerfile:
        # A build's traffic passes no proxy, so the worker's network policy would not hold for it.
        changes |= {"dockerfile": None, "notices": [NO_BUILD]}
    if own.setup is not None:
        changes |= {"source": "user", "setup": [within(ground.repo.subfolder, command) for command in own.setup]}
    return replace(ground, environment=await with_usable_image(ground.environment.model_copy(update=changes), own))


class _NoWiderForSetup(Network):
    def for_setup(self) -> Network:
        return Network(self.policy.mode, map(str, self.policy.grants))


class _OwnGrantsOnly(Traffic):
    @property
    def granted(self) -> list[str]:
        return self._state.settings.allow_hosts

    def new_network(self) -> Network:
        settings = self._state.settings
        self._network = (_NoWiderForSetup if settings.setup is None else Network)(settings.network, self.granted)
        return self._network

    def note(self, attempt: str = "", *, failed: bool = False) -> str:
        """Nobody at the coordinator could grant a refused host, so nobody is asked."""
        return super().note()


class WorkersBench(Workbench):
    def __init__(self, log: RunLog, state: RunState, progress: Callable[[str], None]) -> None:
        super().__init__(log, state, progress)
        self.traffic = _OwnGrantsOnly(log, state)

    async def equip(self, ground: Groundwork) -> None:
        """Says where this worker's sandbox differs from the one that was asked for."""
        for text in ground.environment.notices:
            if text not in self._state.notices:
                self._log.record(Noticed(text=text))
        await super().equip(ground)
