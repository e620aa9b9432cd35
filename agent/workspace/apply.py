"""Writes the changes between two commits into the user's files: all of them, or none."""

import contextlib
import os
import shutil
import stat
import uuid
from pathlib import Path
from typing import NamedTuple

from agent.errors import InputError
from agent.workspace.paths import shown, some
from agent.workspace.private_repo import EXECUTABLE, FILE, LINK, SUBMODULE, Entry, PrivateRepo


class Version(NamedTuple):
    mode: str
    content: bytes


class Conflict(Exception):
    """Why one file cannot take its change."""


async def apply(private: PrivateRepo, root: Path, old: str, new: str) -> None:
    if not root.is_dir():
        raise InputError(f"{root} is gone. Put the folder back, and apply again.")
    differences = await private.differences(old, new)
    entries = [entry for _, *sides in differences for entry in sides if entry]
    blobs = await private.blobs(entry.id for entry in entries if entry.mode != SUBMODULE)
    deleted = {root / path for path, _, after in differences if after is None}

    def version(entry: Entry | None) -> Version | None:
        if entry and entry.mode == SUBMODULE:
            raise Conflict("a submodule")
        return Version(entry.mode, blobs[entry.id]) if entry else None

    writes, conflicts = {}, []
    for path, before, after in differences:
        try:
            current = read_version(root, path, deleted)
            wanted = await merge_versions(private, version(before), current, version(after))
        except Conflict as conflict:
            conflicts.append(f"{path} ({conflict})")
        except OSError as error:
            conflicts.append(f"{path} ({error.strerror})")
        else:
            if wanted != current:
                writes[root / path] = wanted
    if conflicts:
        raise InputError(f"Nothing was applied, because of {some(conflicts)}. Set your changes aside, and try again.")
    if differences and not writes:
        raise InputError("These changes are already in your files. There is nothing to apply.")
    write_all(root, writes)


def read_version(root: Path, name: str, deleted: set[Path]) -> Version | None:
    """The user's file. It counts as absent where only things that are being deleted stand in its way."""
    parts = name.split("/")
    if any(part.lower() in ("", ".", "..", ".git") for part in parts):
        raise Conflict("outside the repo's files")
    path = root / name
    for folder in (root.joinpath(*parts[:depth]) for depth in range(1, len(parts))):
        if folder.is_symlink() or folder.is_file():
            if folder in deleted or (path in deleted and not os.path.lexists(path)):
                return None
            raise Conflict(f"{folder.relative_to(root)} is a link or a file, not a folder")
    if path.is_symlink():
        return Version(LINK, os.fsencode(os.readlink(path)))
    if path.is_file():
        return Version(EXECUTABLE if path.stat().st_mode & stat.S_IXUSR else FILE, path.read_bytes())
    if path.exists() and path not in deleted:
        inside = {inner for inner in path.rglob("*") if inner.is_symlink() or not inner.is_dir()}
        if not path.is_dir() or inside - deleted:
            raise Conflict("something else has that name")
    return None


async def merge_versions(
    private: PrivateRepo, base: Version | None, ours: Version | None, theirs: Version | None
) -> Version | None:
    """What a file becomes when both `ours` and `theirs` are made from `base`."""
    stored = base or theirs
    if ours and stored and has_crlf(ours.content) and b"\r\n" not in stored.content:
        # As with core.autocrlf: git stores LF, and the user's copy keeps its CRLF.
        merged = await merge_versions(private, base, with_endings(ours, b"\n"), theirs)
        return merged and with_endings(merged, b"\r\n")
    if ours in (base, theirs):
        return theirs
    if ours is None:
        raise Conflict("missing from your files")
    if base is None:
        raise Conflict("you have another file of that name")
    if theirs and LINK not in (base.mode, ours.mode, theirs.mode):
        content = await private.merge(base.content, ours.content, theirs.content)
        if content is not None:
            return Version(ours.mode if theirs.mode == base.mode else theirs.mode, content)
    raise Conflict("you changed it too")


def has_crlf(content: bytes) -> bool:
    return b"\0" not in content and 0 < content.count(b"\r\n") == content.count(b"\n")


def with_endings(version: Version, ending: bytes) -> Version:
    if version.mode == LINK or b"\0" in version.content:
        return version
    return Version(version.mode, version.content.replace(b"\r\n", b"\n").replace(b"\n", ending))


def write_all(root: Path, writes: dict[Path, Version | None]) -> None:
    """Moves the old files aside and writes the new, undoing every step if one fails."""
    aside = root / f".longleash-apply-{uuid.uuid4().hex[:8]}"
    permissions: dict[Path, int] = {}
    path = aside
    try:
        with contextlib.ExitStack() as undo:
            aside.mkdir()
            undo.callback(aside.rmdir)
            for number, path in enumerate(sorted(writes, reverse=True)):  # A folder's files come before the folder.
                if os.path.lexists(path) and path.parent.resolve() == path.parent:
                    if stat.S_ISREG(mode := path.lstat().st_mode):
                        permissions[path] = stat.S_IMODE(mode)
                    path.rename(aside / str(number))
                    undo.callback((aside / str(number)).rename, path)
            for path, version in writes.items():
                if version:
                    write_one(path, version, permissions.get(path), undo)
            undo.pop_all()
    except OSError as error:
        raise InputError(f"Nothing was applied: cannot write {shown(str(path))}: {error.strerror}.") from None
    shutil.rmtree(aside)
    for path in writes:
        for folder in path.relative_to(root).parents[:-1]:
            with contextlib.suppress(OSError):  # Only a folder that the deletions left empty goes.
                (root / folder).rmdir()


def write_one(path: Path, version: Version, permissions: int | None, undo: contextlib.ExitStack) -> None:
    for folder in reversed(path.parents):
        if folder.is_symlink():  # Where case is ignored, a link that was just written may go by another name.
            raise OSError(0, f"{folder} is a link")
        if not folder.exists():
            folder.mkdir()
            undo.callback(folder.rmdir)
    if version.mode == LINK:
        path.symlink_to(os.fsdecode(version.content))
        undo.callback(path.unlink)
        return
    executable = version.mode == EXECUTABLE
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o777 if executable else 0o666), "wb") as stream:
        undo.callback(path.unlink)
        if permissions is not None:
            if executable != bool(permissions & stat.S_IXUSR):
                permissions = permissions | (permissions & 0o444) >> 2 if executable else permissions & ~0o111
            path.chmod(permissions)
        stream.write(version.content)
