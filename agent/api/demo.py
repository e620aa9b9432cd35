"""An example repo and ticket, to see a whole run without a key."""

import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from agent.config import home, load_settings
from agent.errors import InputError
from agent.llm.catalog import model_names
from agent.workspace.git import Git

EXAMPLE = Path(__file__).parent.parent / "demo"
SCRIPTED = "The model is scripted: its replies are written down. The sandbox, the commands and the checks are real."


@dataclass(frozen=True)
class Demo:
    ticket: Path
    repo: Path
    options: dict[str, Any]
    introduction: str


async def prepare_demo(options: dict[str, Any], *, live: bool) -> Demo:
    """With `live`, the user's own model does the work if they have one."""
    scripted = not any(name.endswith("model") for name in options) and not (live and _has_model())
    (home() / "demos").mkdir(parents=True, exist_ok=True)
    repo = Path(tempfile.mkdtemp(prefix="durations-", dir=home() / "demos"))
    shutil.copytree(EXAMPLE / "repo", repo, dirs_exist_ok=True, ignore=shutil.ignore_patterns("__pycache__"))
    git = Git(
        repo, config={"user.name": "Longleash", "user.email": "demo@longleash.invalid", "commit.gpgsign": "false"}
    )
    await git("init", "--quiet")
    await git("add", ".")
    await git("commit", "--quiet", "--message", "Parse durations")
    model = {"model": f"script:{EXAMPLE / 'script.yaml'}"} if scripted else {}
    introduction = f"{SCRIPTED if scripted else 'Your own model does the work.'}\nThe example repo is {repo}\n"
    return Demo(EXAMPLE / "ticket.md", repo, {"yes": True, **options, **model}, introduction)


def _has_model() -> bool:
    try:
        return bool(model_names(load_settings(None, {})[0]))
    except InputError:
        return False
