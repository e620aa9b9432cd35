"""Settles what a run's sandbox is made from: the user's word, then the repo's, then a proposal."""

from typing import Literal

from agent.config import REPO_FILE, Settings, read_toml
from agent.files import stays_inside
from agent.records import Baseline, Environment
from agent.runner.environment.devcontainer import read_devcontainer
from agent.runner.environment.proposal import manifest_paths, propose, within
from agent.sandbox import resolve_backend
from agent.workspace import Origin, UserRepo


async def describe_environment(repo: UserRepo, settings: Settings, origin: Origin, baseline: Baseline) -> Environment:
    """`source` names whoever wrote the setup commands or, if there are none, the rest."""
    if settings.image:
        environment = Environment(source=author(repo, settings, "image"), image=settings.image)
    else:
        environment = await with_usable_image(await found_in_repo(repo, settings, origin, baseline), settings)

    if settings.setup is not None:
        setup = [within(repo.subfolder, command) for command in settings.setup]
        environment = environment.model_copy(update={"setup": setup})
        if setup or environment.source == "default":
            environment = environment.model_copy(update={"source": author(repo, settings, "setup")})
    if settings.services:
        services = {
            name: service.model_copy(
                update={key: within(repo.subfolder, getattr(service, key)) for key in ("command", "ready")}
            )
            for name, service in settings.services.items()
        }
        environment = environment.model_copy(update={"services": services})
        if not environment.setup and environment.source in ("default", "user"):
            environment = environment.model_copy(update={"source": author(repo, settings, "services")})
    return environment


async def found_in_repo(repo: UserRepo, settings: Settings, origin: Origin, baseline: Baseline) -> Environment:
    notices = []
    for folder in dict.fromkeys((repo.subfolder, "")):
        if described := read_devcontainer(repo.root / folder, repo.root):
            if described.source != "default":
                return described.model_copy(update={"setup": [within(folder, line) for line in described.setup]})
            notices += described.notices
    if settings.setup is not None or settings.network == "none":
        return Environment(notices=notices)

    files = await origin.files(baseline.commit)
    paths = manifest_paths(files, repo.subfolder)
    contents = await origin.read(baseline.commit, paths) if paths else {}
    manifests = {path: data.decode("utf-8-sig", "replace") for path, data in contents.items()}
    proposal = propose(files, manifests, repo.subfolder)
    return proposal.model_copy(update={"notices": notices + proposal.notices})


async def with_usable_image(environment: Environment, settings: Settings) -> Environment:
    """Only Docker runs images. One that the user did not ask for is no reason to stop."""
    if not (environment.image or environment.dockerfile) or await resolve_backend(settings.sandbox) == "docker":
        return environment
    notice = f"Without Docker, this machine's tools stand in for {environment.image or 'the Dockerfile'}."
    return environment.model_copy(
        update={"image": None, "dockerfile": None, "context": None, "notices": [*environment.notices, notice]}
    )


def author(repo: UserRepo, settings: Settings, key: str) -> Literal["user", "agent.toml"]:
    """A flag that merely repeats the repo's value counts as the repo's, which errs on the side of asking."""
    for path in (repo.root / repo.subfolder / REPO_FILE, repo.root / REPO_FILE):
        values = read_toml(path) if stays_inside(path, repo.root) else {}
        declared = Settings().overridden({key: values[key]}, str(path)) if key in values else None
        if declared and getattr(declared, key) == getattr(settings, key):
            return "agent.toml"
    return "user"
