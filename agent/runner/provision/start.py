"""Brings a sandbox from nothing, or from the disk that it had, to ready for work."""

import os
from collections.abc import Callable
from contextlib import AsyncExitStack, nullcontext, suppress
from dataclasses import dataclass, field, replace

from agent.config import Settings
from agent.errors import InputError, SandboxError, SandboxLost
from agent.events import SetupEnded
from agent.masking import Masker, read_secrets
from agent.records import Baseline, Environment
from agent.runner.provision.cache import CACHED_AS, SetupCache, digest
from agent.runner.provision.dockerfile import image_of
from agent.runner.provision.inspection import Watcher, inspect
from agent.runner.provision.install import run_setup, scrub_secrets
from agent.runner.provision.services import start_services
from agent.runner.provision.variables import set_variables
from agent.sandbox import Progress, Sandbox, SandboxSpec, image_id, open_sandbox, resolve_backend
from agent.sandbox.network import Network
from agent.workspace import Origin, Workspace
from agent.workspace.paths import some

# Written last, so a disk without it was left half-made.
FURNISHED = "furnished"


@dataclass
class Provisioned:
    sandbox: Sandbox
    workspace: Workspace
    fresh: bool
    """Earlier work on its disk is gone."""
    notices: list[str]
    setup: SetupEnded


async def provision(
    name: str,
    settings: Settings,
    environment: Environment,
    origin: Origin,
    baseline: Baseline,
    network: Network,
    *,
    progress: Progress,
    started: Callable[[], None],
) -> Provisioned:
    """Calls `started` as soon as the sandbox is known to work, which may be long before it is ready."""
    spec = SandboxSpec(name, settings.sandbox, None, settings.workdir, settings.memory_mb, settings.processes)
    return await Provisioner(spec, settings, environment, origin, baseline.commit, network, progress).run(started)


@dataclass
class Provisioner:
    spec: SandboxSpec
    settings: Settings
    environment: Environment
    origin: Origin
    commit: str
    network: Network
    progress: Progress
    notices: list[str] = field(default_factory=list)
    setup: SetupEnded = field(default_factory=SetupEnded)
    sandbox: Sandbox = field(init=False)
    workspace: Workspace = field(init=False)

    def __post_init__(self) -> None:
        self.secrets = read_secrets(self.settings.secrets)
        self.mask = Masker.of_environment(self.settings.secrets + self.settings.setup_secrets)
        self.on_failure = AsyncExitStack()

    async def run(self, started: Callable[[], None]) -> Provisioned:
        async with self.on_failure:
            online = self.settings.network != "none"
            image = await image_of(self.environment, self.origin, self.commit, self.progress, network=online)
            self.spec = replace(self.spec, image=image)
            cache = await self.setup_cache()
            ready_image = await cache.find() if cache else None
            await self.open_first(ready_image)
            started()

            if fresh := self.sandbox.fresh or not await self.is_stamped(FURNISHED, self.recipe):
                await self.furnish(cache, ready_image)
            else:
                await self.workspace.connect()
            await set_variables(self.sandbox, self.environment.variables)
            await self.network.attach(self.sandbox)
            self.sandbox.variables |= self.secrets
            await self.start_services(fresh)
            self.on_failure.pop_all()
        return Provisioned(self.sandbox, self.workspace, fresh, self.notices, self.setup)

    async def open(self, image: str | None = None) -> None:
        self.sandbox = await open_sandbox(replace(self.spec, image=image or self.spec.image), self.progress)
        self.on_failure.push_async_callback(self.sandbox.close)
        self.workspace = Workspace(self.sandbox, self.origin, self.spec.name, self.secrets)

    async def open_first(self, ready_image: str | None) -> None:
        try:
            await self.open(ready_image)
        except InputError as error:
            if ready_image or self.environment.source != "proposed" or self.spec.image is None:
                raise
            self.notices.append(f"The default image stands in for the proposed one. {error}")
            self.spec = replace(self.spec, image=None)
            await self.open()

    @property
    def recipe(self) -> str:
        return digest(self.environment.image, self.environment.dockerfile, self.environment.setup)

    async def is_stamped(self, name: str, text: str) -> bool:
        try:
            return await self.sandbox.read(f"{self.sandbox.state_dir}/{name}", len(text)) == text.encode()
        except SandboxLost:
            raise
        except SandboxError:
            return False

    async def furnish(self, cache: SetupCache | None, ready_image: str | None) -> None:
        """Setup has a wider network than the model, so it only ever runs on a new disk."""
        # A kept disk that no longer starts is made anew from its own image, whichever one was asked for.
        if not self.sandbox.fresh or (ready_image and not await self.is_stamped(CACHED_AS, ready_image)):
            await self.sandbox.discard()
            await self.open(ready_image)
        if self.environment.setup and not ready_image:
            await self.set_up(cache or await self.setup_cache())
        else:
            await self.move_in()
        await self.sandbox.write(f"{self.sandbox.state_dir}/{FURNISHED}", self.recipe.encode())

    async def move_in(self) -> None:
        """Whoever names a `workdir` has prepared it, so all that the image has there stays."""
        await self.workspace.move_in(self.commit, keep_untracked=self.spec.workdir is not None)

    async def check_out(self) -> None:
        await self.workspace.connect()
        await self.workspace.restore(self.commit)

    async def setup_cache(self) -> SetupCache | None:
        """None where nothing can be cached, or the image has yet to be built or pulled."""
        if not self.environment.setup or await resolve_backend(self.spec.backend) != "docker":
            return None
        if not (base := await image_id(self.spec.image)):
            return None
        secrets = {name: os.environ.get(name) for name in self.settings.setup_secrets}
        environment, online = self.environment, self.settings.network != "none"
        recipe = (base, environment.setup, environment.variables, self.spec.workdir, secrets, online)
        return SetupCache.of(recipe, self.commit, await self.origin.private.entries(self.commit))

    async def set_up(self, cache: SetupCache | None) -> None:
        async with cache.lock(self.progress) if cache else nullcontext():
            if not (ready_image := await cache.find() if cache else None):
                await self.install(cache)
                return
        await self.sandbox.discard()
        await self.open(ready_image)
        await self.check_out()

    async def install(self, cache: SetupCache | None) -> None:
        secrets = read_secrets(self.settings.setup_secrets)
        await self.move_in()
        await set_variables(self.sandbox, self.environment.variables)
        since = await inspect(self.sandbox, "now")
        watcher = await Watcher.start(self.sandbox, cache.paths) if cache else None
        try:
            self.setup = await run_setup(
                self.sandbox, self.environment, self.network, secrets, self.mask, self.progress
            )
            used = await watcher.finish() if watcher else []
            # A restart is the one sure way to end whatever setup left running, and the network that it had.
            await self.sandbox.close()
            await self.open()
            self.notices += self.setup.problems + await scrub_secrets(self.sandbox, secrets, since, self.mask)
        except BaseException:
            with suppress(SandboxError, InputError):
                await self.sandbox.discard()  # It may hold a setup secret, and will never be used.
            raise
        used += await inspect(self.sandbox, "changed", paths=cache.paths, since=since) if cache else []

        await self.workspace.connect()
        edited = (await self.sandbox.call(["git", "diff", "--name-only", self.commit, "--"])).stdout
        if names := edited.decode(errors="replace").splitlines():
            self.notices.append(self.mask(f"Setup changed the tracked {some(names)}; that was undone."))
        await self.workspace.mark_installed()
        if cache and not self.setup.problems:
            await cache.keep(self.sandbox, self.environment.setup, used)
        await self.check_out()

    async def start_services(self, fresh: bool) -> None:
        problems = await start_services(self.sandbox, self.environment.services, self.mask)
        if problems and fresh:
            raise InputError(f"{problems[0]}\nMend it under `services`.")
        # It did start once, so the cause may be the agent's own work, which the agent can mend.
        self.notices += problems
