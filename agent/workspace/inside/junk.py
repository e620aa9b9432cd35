"""Tells the files that somebody wrote from those that a tool left behind.

As a program it reads paths, each behind a letter and before a NUL, and prints those to leave out with the reason.
N marks a new file, T a tracked one, F a folder with tracked files, and I an ignored folder.
"""

from __future__ import annotations

import os
import stat
import sys

LARGEST_FILE = 500_000_000
LARGEST_NEW_FILE = 100_000_000  # The most that GitHub takes.

CACHE, BUILT, DEPENDENCIES = "a cache or a tool's leftover", "build output", "installed dependencies"
NESTED_REPO = "a git repo of its own"

# Patterns as in .gitignore, for names that never mean anything else.
PATTERNS = {
    DEPENDENCIES: "node_modules/ bower_components/ .pnpm-store/ .venv/ .tox/ .nox/ .eggs/ *.egg-info/ __pypackages__/",
    CACHE: "__pycache__/ *.pyc *.pyo .pytest_cache/ .mypy_cache/ .ruff_cache/ .hypothesis/ .ipynb_checkpoints/ .cache/"
    " .gradle/ .parcel-cache/ .turbo/ .nyc_output/ htmlcov/ .coverage .eslintcache *.tsbuildinfo .DS_Store *.swp"
    " nohup.out npm-debug.log yarn-error.log",
    BUILT: ".next/ .nuxt/ .svelte-kit/ CMakeFiles/ *.o *.class *.gcda *.gcno",
}
# A folder with one of these in it was made by a tool, whatever its name.
MARKERS = {"pyvenv.cfg": DEPENDENCIES, "conda-meta": DEPENDENCIES, "CACHEDIR.TAG": CACHE, "CMakeCache.txt": BUILT}
# People use these names too, so each counts only with a sign of the tool that makes it.
TOOL_FOLDERS = {
    "build": ("lib/../../setup.py", "lib/../../pyproject.toml", "../build.gradle", "../build.gradle.kts"),
    "dist": ("../package.json", "../pyproject.toml", "../setup.py"),
    "target": ("../Cargo.toml", "../pom.xml"),
    "coverage": ("lcov.info", "coverage-final.json"),
}
COMPILED = (b"\x7fELF", b"!<arch>\n", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe", b"MZ\x90\x00")


def folder_reason(folder: str) -> str | None:
    for marker, reason in MARKERS.items():
        if os.path.exists(os.path.join(folder, marker)):
            return reason
    signs = TOOL_FOLDERS.get(os.path.basename(folder), ())
    return BUILT if any(os.path.exists(os.path.join(folder, sign)) for sign in signs) else None


def file_reason(path: str, new: bool, largest: int) -> str | None:
    try:
        status = os.lstat(path)
        if stat.S_ISLNK(status.st_mode) or stat.S_ISDIR(status.st_mode):
            return None
        if not stat.S_ISREG(status.st_mode):
            return "not a regular file"
        if status.st_size > largest:
            return f"larger than {largest // 1_000_000} MB"
        with open(path, "rb") as stream:
            return BUILT if new and stream.read(8).startswith(COMPILED) else None
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError:
        return "not readable"


def sort_out(root: str, new: list[str], tracked_folders: set[str], largest: int) -> dict[str, str]:
    """Those of the new files, or the folders above them, to leave out. A folder's name ends in a slash."""
    reasons: dict[str, str] = {}
    innocent = set(tracked_folders)
    for path in new:
        parts = path.split("/")
        for folder in ("/".join(parts[:depth]) + "/" for depth in range(1, len(parts))):
            if folder in innocent:
                continue
            reason = reasons.get(folder) or folder_reason(os.path.join(root, folder[:-1]))
            if reason:
                reasons[folder] = reason
                break
            innocent.add(folder)
        else:
            if path.endswith("/"):
                reason = NESTED_REPO
            elif any(part.lower().rstrip(". ") in (".git", "git~1") for part in parts):
                reason = "a name that git reserves"
            else:
                reason = file_reason(os.path.join(root, path), True, largest)
            if reason:
                reasons[path] = reason
    return reasons


def main() -> None:
    given: dict[str, list[str]] = {"N": [], "T": [], "F": [], "I": []}
    for field in os.fsdecode(sys.stdin.buffer.read()).split("\0")[:-1]:
        given[field[0]].append(field[1:])
    reasons: dict[str, str | None] = {path: file_reason(path, False, LARGEST_FILE) for path in given["T"]}
    reasons.update({folder: folder_reason(folder[:-1]) for folder in given["I"]})
    reasons.update(sort_out(".", given["N"], set(given["F"]), LARGEST_NEW_FILE))
    sys.stdout.buffer.write(os.fsencode("".join(f"{path}\0{why}\0" for path, why in reasons.items() if why)))


if __name__ == "__main__":
    main()
