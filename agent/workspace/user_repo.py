"""The folder that the user pointed at."""

import os
from dataclasses import dataclass
from pathlib import Path

from agent.errors import GitError, InputError
from agent.workspace.git import Git
from agent.workspace.paths import shown


@dataclass(frozen=True)
class UserRepo:
    root: Path
    subfolder: str
    """Where in the repo the user pointed: "" at the root."""
    is_git: bool

    @classmethod
    async def open(cls, path: Path) -> UserRepo:
        folder = Path(os.path.realpath(os.path.expanduser(path)))
        if not os.path.isdir(folder):
            raise InputError(f"{shown(str(path))} is not a folder. Point --repo at your project.")
        if holds_home(folder):
            raise InputError(f"{folder} holds your whole home folder. Run in one project, or point --repo at it.")
        git = Git(folder)
        try:
            root = Path(await git.text("rev-parse", "--show-toplevel"))
        except GitError as error:
            if "not a git repository (or any" in str(error):
                return cls(folder, "", is_git=False)
            raise InputError(f"Cannot use {shown(str(folder))}, which must be a checkout: {error}") from None
        if root == folder:
            return cls(root, "", is_git=True)
        # A project is no part of a repo of dotfiles above it, or of a repo that ignores it.
        if holds_home(root) or await git.ask("check-ignore", "--quiet", str(folder)) is not None:
            return cls(folder, "", is_git=False)
        return cls(root, Path(os.path.relpath(folder, root)).as_posix(), is_git=True)


def holds_home(folder: Path) -> bool:
    return Path.home().resolve().is_relative_to(folder)
