"""Builds a repo's own Dockerfile."""

import re

from agent.records import Environment
from agent.sandbox import Progress, build_image
from agent.workspace import Origin

USES_CONTEXT = re.compile(r"^\s*(COPY|ADD)\b|--mount", re.MULTILINE | re.IGNORECASE)


async def image_of(
    environment: Environment, origin: Origin, commit: str, progress: Progress, *, network: bool
) -> str | None:
    """None is the default image."""
    if environment.dockerfile is None:
        return environment.image
    if not USES_CONTEXT.search(environment.dockerfile):
        return await build_image(environment.dockerfile, None, progress, network=network)
    # The context is the baseline and not the user's folder, or `COPY . .` would take in their untracked secrets.
    with origin.private.scratch() as folder:
        (context := folder / "context").mkdir()
        git = origin.private.git.using(GIT_INDEX_FILE=folder / "index", GIT_WORK_TREE=context)
        part = "" if environment.context in (None, ".") else environment.context
        if tree := await git.ask("rev-parse", "--verify", f"{commit}:{part}"):
            await git("read-tree", "--reset", "-u", tree)
        return await build_image(environment.dockerfile, context, progress, network=network)
