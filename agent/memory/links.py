"""Anyone may have written a repo, so its links must not carry the user's other files into a prompt."""

import os
from pathlib import Path

from agent.files import stays_inside


def link_notice(path: Path, repo: Path, name: str) -> str | None:
    """Why `path` must not be read, if it must not."""
    if not stays_inside(path, repo):
        return f"{name} leads outside the repo, so it was not read."
    parts = Path(os.path.realpath(path)).relative_to(os.path.realpath(repo)).parts
    if any(part == ".git" or part.startswith(".env") for part in parts):
        return f"{name} leads to {'/'.join(parts)}, which may hold secrets, so it was not read."
    return None
