"""For a repo that describes no environment: an image and setup commands that should let its tests run."""

import shlex
from collections.abc import Mapping, Sequence
from posixpath import join

from agent.records import Environment
from agent.runner.environment.ecosystems import ECOSYSTEMS, Ecosystem, Needs, Project

USUAL_PARTS = ("backend", "frontend", "server", "client", "api", "web", "app", "ui")
PATH = "${stateFolder}/venv/bin:${stateFolder}/tools/bin:${containerEnv:PATH}"


def manifest_paths(files: Sequence[str], subfolder: str) -> list[str]:
    """Those of the repo's files that `propose` wants to see."""
    folders = ["", subfolder, *(join(subfolder, part) for part in USUAL_PARTS)]
    names = [*(ecosystem.manifests + ecosystem.locks) for ecosystem in ECOSYSTEMS]
    return sorted({join(folder, name) for folder in folders for name in names}.intersection(files))


def propose(files: Sequence[str], manifests: Mapping[str, str], subfolder: str = "") -> Environment:
    found: list[tuple[Ecosystem, str, Needs]] = []
    notices = []
    for ecosystem in ECOSYSTEMS:
        for folder, project in projects(ecosystem, files, manifests, subfolder).items():
            try:
                if needs := ecosystem.needs(project):
                    found.append((ecosystem, folder, needs))
            except (ValueError, TypeError, AttributeError, KeyError, RecursionError) as error:
                # Mending the manifest may be the very ticket, so the run goes on.
                paths = ", ".join(join(folder, name) for name in project.manifests if name in ecosystem.manifests)
                notices.append(f"No {ecosystem.name} setup is proposed, as there is a mistake in {paths}: {error}.")
    if not found:
        return Environment(notices=notices)

    native, image = next(((ecosystem, needs.image) for ecosystem, _, needs in found if needs.image), (None, None))
    packages = dict.fromkeys(ecosystem.packages for ecosystem, _, _ in found if image and ecosystem is not native)
    setup = [f"apt-get update && apt-get install -y --no-install-recommends {' '.join(packages)}"] if packages else []
    setup += [within(folder, needs.command) for _, folder, needs in found if needs.command]
    variables = {name: value for _, _, needs in found for name, value in needs.variables.items()}
    variables |= {"PATH": PATH} if variables else {}
    return Environment(source="proposed", image=image, setup=setup, variables=variables, notices=notices)


def projects(
    ecosystem: Ecosystem, files: Sequence[str], manifests: Mapping[str, str], subfolder: str
) -> dict[str, Project]:
    """The folders to install from: the run's own, else the repo's root, else the usual halves of an application."""

    def project_in(folder: str) -> Project:
        paths = {name: join(folder, name) for name in ecosystem.manifests + ecosystem.locks}
        sources = join(folder, "src/")
        return Project(
            {name: manifests[path] for name, path in paths.items() if path in manifests},
            has_src_layout=any(path.startswith(sources) and path.endswith("__init__.py") for path in files),
        )

    def holds(folder: str, names: Sequence[str]) -> bool:
        return any(join(folder, name) in manifests for name in names)

    # A member of a workspace is installed from the root, where the lock file is.
    for names in (ecosystem.locks, ecosystem.manifests):
        for folder in (subfolder, ""):
            if holds(folder, names):
                return {folder: project_in(folder)}
    parts = (join(subfolder, part) for part in USUAL_PARTS)
    return {folder: project_in(folder) for folder in parts if holds(folder, ecosystem.manifests)}


def within(folder: str, command: str) -> str:
    """Commands start at the repo's root; this one is meant for `folder`."""
    return f"cd {shlex.quote(f'./{folder}')} || exit; {command}" if folder else command
