"""Copies a repo out of an image, so that a child can work on it and deliver to it like any other."""

import os
import shutil
from collections.abc import Callable
from pathlib import Path

from agent.config import RepoInImage
from agent.errors import GitError, InputError, SandboxError
from agent.sandbox import Sandbox, SandboxSpec, discard_sandbox, open_sandbox
from agent.workspace.git import Git

IDENTITY = {"user.name": "Longleash", "user.email": "longleash@localhost"}


async def copy_out(source: RepoInImage, folder: Path, name: str, progress: Callable[[str], None]) -> None:
    """One commit, of the tracked files as the image has them. Its history stays behind: it may hold the answer."""
    if folder.exists():
        return
    await discard_sandbox(name)
    sandbox = await open_sandbox(SandboxSpec(name, "docker", source.image, source.workdir), progress)
    try:
        await _write(folder, *await _read(sandbox, source))
    except (GitError, SandboxError) as error:
        raise InputError(f"Cannot take the repo at {source.workdir} out of {source.image}: {error}") from None
    finally:
        await sandbox.discard()


async def _read(sandbox: Sandbox, source: RepoInImage) -> tuple[str, bytes]:
    async def git(*args: str, stdin: bytes = b"") -> bytes:
        # Named outright, so that git does not mind who owns it.
        done = await sandbox.call(["git", "--git-dir=.git", *args], stdin=stdin)
        if done.exit_code:
            raise GitError(" ".join(done.stderr.decode(errors="replace").split()) or f"git {' '.join(args)} failed.")
        return done.stdout

    await git("add", "--update")
    if source.commit:
        await git("merge-base", "--is-ancestor", "--", source.commit, "HEAD")
    tree = await git("write-tree")
    return tree.decode(errors="replace").strip(), await git("pack-objects", "--revs", "--quiet", "--stdout", stdin=tree)


async def _write(folder: Path, tree: str, pack: bytes) -> None:
    draft = folder.with_name(f"{folder.name}.partial")
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir(parents=True)
    git = Git(draft, config=IDENTITY).using(GIT_CONFIG_GLOBAL=os.devnull, GIT_CONFIG_NOSYSTEM="1")
    await git("init", "--quiet", "--template=")
    await git("index-pack", "--stdin", stdin=pack)
    commit = await git.text("commit-tree", "-m", "The files in the image", "--", tree)
    await git("reset", "--quiet", "--hard", commit)
    draft.rename(folder)
