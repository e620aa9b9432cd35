"""The repos that a workflow's children work in: its own, and those that the user has mapped names to."""

import asyncio
import hashlib
import re
from dataclasses import dataclass, replace
from pathlib import Path

from agent.config import RepoInImage, Settings, home, load_settings
from agent.errors import InputError
from agent.runner.groundwork import Groundwork, survey
from agent.runner.places import origin_of
from agent.runner.run import Run
from agent.workflow.events import RepoTaken
from agent.workflow.images import copy_out
from agent.workflow.state import WorkflowState
from agent.workspace import Origin, UserRepo
from agent.workspace.git import Git

OWN = ""
OF_ONE_REPO = {"image", "workdir", "setup", "services", "repo_checks", "knowledge", "include", "repos"}


@dataclass(frozen=True)
class Site:
    ground: Groundwork
    settings: Settings


def origin_for(state: WorkflowState, repo: str) -> Origin:
    if repo == OWN:
        return origin_of(state)
    return Origin(home() / "runs" / state.id / f"origin-{_digest(repo)}.git")


class Repos:
    def __init__(self, run: Run, state: WorkflowState) -> None:
        self._run, self._state = run, state
        self._sites = {OWN: Site(run.ground, state.settings)}
        self._own_names: set[str] | None = None
        self._surveying = asyncio.Lock()
        self._images = {
            self._copy_of(name): source for name, source in state.settings.repos.items() if not isinstance(source, str)
        }

    async def named(self, names: list[str]) -> str:
        """The one repo that a call's `repos=` stands for: OWN, or the folder of another."""
        found = {await self._find(name) for name in names}
        if len(found) > 1:
            raise InputError("An agent works in one repo. Make a call for each of the repos.")
        return found.pop() if found else OWN

    async def site(self, repo: str) -> Site:
        async with self._surveying:
            if repo not in self._sites:
                self._sites[repo] = await self._survey(repo, self._images.get(repo))
        return self._sites[repo]

    async def _survey(self, repo: str, image: RepoInImage | None) -> Site:
        options = self._state.settings.model_dump(exclude_unset=True, exclude=OF_ONE_REPO)
        if image:
            await copy_out(image, Path(repo), f"{self._state.id}-copy", self._run.surroundings.progress)
            # It is installed already. Its whole suite may take hours, so only the plan's checks run.
            options |= {"image": image.image, "workdir": image.workdir, "setup": [], "repo_checks": []}
        place, origin = await UserRepo.open(Path(repo)), origin_for(self._state, repo)
        if repo not in self._state.other_repos:
            self._run.log.record(RepoTaken(repo=repo, baseline=await origin.take_baseline(place)))
        settings, notices = load_settings(place.root, options)
        ground = await survey(place, origin, self._state.other_repos[repo], settings)
        self._run.notice(*notices, *ground.notices)
        if image:
            ground = replace(ground, environment=ground.environment.model_copy(update={"variables": image.variables}))
        return Site(ground, settings)

    def _copy_of(self, name: str) -> str:
        label = re.sub(r"[^\w.-]", "-", name)[:80]
        return str(home().resolve() / "runs" / self._state.id / "repos" / f"{label}-{_digest(name)}")

    async def _find(self, name: str) -> str:
        own = self._run.ground.repo
        if isinstance(folder := self._state.settings.repos.get(name), RepoInImage):
            return self._copy_of(name)
        if folder:
            path = Path(folder).expanduser().resolve()
            return OWN if path == own.root else str(path)
        if self._own_names is None:
            remotes = await Git(own.root).ask("config", "--get-regexp", r"^remote\..*\.url$") if own.is_git else ""
            self._own_names = {_owner_and_name(url) for url in (remotes or "").split()[1::2]}
        wanted = _owner_and_name(name)
        # An owner is compared only where both sides have one.
        short_names = {own.root.name.lower(), *(full.rpartition("/")[2] for full in self._own_names)}
        by_name_alone = wanted.rpartition("/")[2] in short_names and ("/" not in wanted or not self._own_names)
        if by_name_alone or wanted in self._own_names or name in (".", str(own.root)):
            return OWN
        raise InputError(
            f"{name!r} is not this run's repo. Map it to a local clone under [repos] in {home()}/config.toml."
        )


def _owner_and_name(url: str) -> str:
    return "/".join(re.split(r"[/:]", url.lower().rstrip("/").removesuffix(".git"))[-2:])


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:8]
