"""Chooses which of the user's untracked files come in."""

import asyncio
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pathspec import GitIgnoreSpec

from agent.errors import InputError
from agent.workspace.git import Git
from agent.workspace.inside import junk
from agent.workspace.paths import actual, shown, split
from agent.workspace.user_repo import UserRepo

JUNK_OPTIONS = [f"--exclude={pattern}" for patterns in junk.PATTERNS.values() for pattern in patterns.split()]
SECRET = "may hold secrets"
SECRET_NAMES = """
    .env .env.* *.env .envrc .netrc .npmrc .pypirc .pgpass .htpasswd .git-credentials .dev.vars kubeconfig
    .ssh/ .aws/ .gnupg/ .kube/ **/.docker/config.json id_rsa id_dsa id_ecdsa id_ed25519
    *.pem *.key *.p12 *.pfx *.jks *.keystore *.kdbx *.tfvars *.tfstate *.tfstate.* service?account*.json
    credentials credentials.json client_secret*.json secrets.json secrets.yaml secrets.yml secrets.toml
    !credentials/ !*.example !*.sample !*.template
"""


@dataclass
class Selection:
    taken: set[str] = field(default_factory=set)
    left_out: dict[str, str] = field(default_factory=dict)


def locate(repo: UserRepo, name: str) -> str:
    """The path from the repo's root of something to include: "" for all of it."""
    given = os.path.expanduser(actual(name))
    places = [Path(os.path.normpath(start / given)) for start in (repo.root, repo.root / repo.subfolder)]
    place = next((place for place in places if os.path.lexists(place)), None)
    if place is None or not name:
        raise InputError(f"Cannot include {shown(name)}: there is no such file or folder in {repo.root}.")
    place = Path(os.path.realpath(place.parent), place.name)
    if not place.is_relative_to(repo.root) or ".git" in place.relative_to(repo.root).parts:
        raise InputError(f"Cannot include {shown(name)}: it is outside the repo's files. Copy it into {repo.root}.")
    return "/".join(place.relative_to(repo.root).parts)


async def select(git: Git, places: Sequence[str], private: Path) -> Selection:
    """A file that is named comes in, whatever it is. A folder's files do unless ignored, junk or secret-looking."""
    selection, root = Selection(), git.folder
    named = {place for place in places if (root / place).is_symlink() or not (root / place).is_dir()}
    found = [path for place in places if place not in named for path in await files_in(git, place)]
    if private.is_relative_to(root) and private != root:
        found = [path for path in found if not path.startswith(f"{private.relative_to(root)}/")]

    asked_for = {f"{folder}/" for place in places for folder in (Path(place), *Path(place).parents)}
    selection.left_out = await asyncio.to_thread(junk.sort_out, str(root), found, asked_for, junk.LARGEST_FILE)
    folders = tuple(path for path in selection.left_out if path.endswith("/"))
    found = [path for path in found if path not in selection.left_out and not path.startswith(folders)]
    selection.left_out |= dict.fromkeys(GitIgnoreSpec.from_lines(SECRET_NAMES.split()).match_files(found), SECRET)

    for path in named:
        selection.left_out.pop(path, None)
        if reason := junk.file_reason(str(root / path), False, junk.LARGEST_FILE):
            selection.left_out[path] = reason
    selection.taken = {*found, *named} - selection.left_out.keys()
    return selection


async def files_in(git: Git, place: str) -> list[str]:
    """The untracked files under a folder, and in the repos nested there."""
    is_ignored = bool(place) and await git.ask("check-ignore", "--quiet", "--no-index", f"./{place}") is not None
    rules = JUNK_OPTIONS if is_ignored else [*JUNK_OPTIONS, "--exclude-standard"]
    found = []
    for path in split(await git("ls-files", "-z", "--others", *rules, "--", f":(literal){place or '.'}")):
        if path.endswith("/"):
            root = git.folder / path
            nested = Git(root, git.variables, git.config).using(GIT_WORK_TREE=root, GIT_INDEX_FILE=root / ".git/none")
            found += [path + inner for inner in await files_in(nested, "")]
        else:
            found.append(path)
    return found


async def remaining(git: Git, *, ignored_too: bool) -> list[str]:
    """What is not in the index, with a whole folder as one name."""
    rules = [] if ignored_too else [*JUNK_OPTIONS, "--exclude-standard"]
    return split(await git("ls-files", "-z", "--others", "--directory", "--no-empty-directory", *rules))
