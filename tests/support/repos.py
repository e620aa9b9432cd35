"""Small real repos for tests."""

import os
import subprocess
from pathlib import Path

IDENTITY = ["-c", "user.name=Test User", "-c", "user.email=test@example.com"]


def git(repo: Path, *args: str) -> str:
    """Runs git as the user would, apart from the developer's own config, and returns its stripped output."""
    env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    env |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    done = subprocess.run(["git", *IDENTITY, *args], cwd=repo, env=env, capture_output=True, check=False)
    assert done.returncode == 0, f"git {args}: {(done.stderr + done.stdout).decode(errors='replace')}"
    return done.stdout.decode(errors="backslashreplace").strip()


def write_files(folder: Path, files: dict) -> Path:
    """Values are text or bytes. A script that starts with #! becomes executable."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        data = content if isinstance(content, bytes) else content.encode()
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
        if data.startswith(b"#!"):
            path.chmod(0o755)
    return folder


def commit_files(repo: Path, files: dict, message: str = "More") -> str:
    write_files(repo, files)
    git(repo, "add", "--all", "--force")
    git(repo, "commit", "--quiet", "--allow-empty", "--message", message)
    return git(repo, "rev-parse", "HEAD")


def make_repo(path: Path, files: dict) -> Path:
    """A repo on the branch main, with one commit."""
    path.mkdir(parents=True, exist_ok=True)
    git(path, "init", "--quiet", "--initial-branch=main")
    commit_files(path, files, "First commit")
    return path


def fingerprint(folder: Path) -> dict:
    """Every file under `folder`, .git included, with its content, mode and time."""
    return {
        str(path.relative_to(folder)): (
            os.readlink(path) if path.is_symlink() else path.read_bytes(),
            path.lstat().st_mode,
            path.lstat().st_mtime_ns,
        )
        for path in folder.rglob("*")
        if path.is_symlink() or path.is_file()
    }
