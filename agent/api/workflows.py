"""Starting, writing and keeping workflows. Once started, a workflow is steered and viewed like any run."""

import os
import re
from pathlib import Path
from typing import Any

lazy import yaml

from agent.api.running import Ticket, launch
from agent.api.viewing import WORKFLOW, state_of, status
from agent.errors import InputError
from agent.files import stays_inside
from agent.store import is_owned, open_store
from agent.workflow.result import WorkflowResult
from agent.workflow.state import WorkflowState
lazy from agent.memory.skills import SKILL_FILE, SKILL_FOLDERS, WORKFLOW_FILE, find_skills
lazy from agent.workflow.report import CallRow, call_rows
lazy from agent.workflow.script import read_script
lazy from agent.workspace import UserRepo

SKILL_NAME = re.compile(r"[a-z0-9]+(-[a-z0-9]+)*")
LONGEST_NAME = 64


async def run_workflow(
    script: str | os.PathLike[str], *, repo: str | os.PathLike[str] = ".", **options: Any
) -> WorkflowResult:
    """Runs a script, or the saved workflow of that name. It takes the options of `run`."""
    path = await _find_script(Path(script), Path(repo))
    return _as_workflow(await launch(WORKFLOW, f"Workflow {path.name}", [read_script(path)], repo=repo, **options))


async def new_workflow(ticket: Ticket, **options: Any) -> WorkflowResult:
    """Has the model write a script for the ticket, which runs once it is approved."""
    return _as_workflow(await launch(WORKFLOW, ticket, [], **options))


def calls_of(run_id: str) -> list[CallRow]:
    state = _workflow_state(run_id)
    return call_rows(state, at_work=is_owned(open_store(), state.id))


def save_workflow(run_id: str, name: str) -> Path:
    """Keeps the script as a skill in the workflow's repo, where later tickets find it."""
    state = _workflow_state(run_id)
    if state.script is None:
        raise InputError(f"Workflow {state.id} has no script yet. Resume it first.")
    if not SKILL_NAME.fullmatch(name) or len(name) > LONGEST_NAME:
        raise InputError(f"{name!r} cannot name a skill. Use small letters, digits and hyphens, as in `close-gaps`.")
    root = Path(state.started.repo)
    folder = root / SKILL_FOLDERS[0] / name
    if not stays_inside(folder, root):
        raise InputError(f"{folder} leads outside the repo. Remove the link.")
    if folder.exists():
        raise InputError(f"{folder} exists already. Remove it, or choose another name.")
    description = str((state.metadata or {}).get("description") or status(state.id).title)
    front = yaml.safe_dump({"name": name, "description": description}, sort_keys=False, allow_unicode=True)
    folder.mkdir(parents=True)
    (folder / WORKFLOW_FILE).write_text(state.script.source, encoding="utf-8")
    body = f"This is a workflow, and its script is {WORKFLOW_FILE}. Run it with `agent workflow run {name}`.\n"
    (folder / SKILL_FILE).write_text(f"---\n{front}---\n\n{body}", encoding="utf-8")
    return folder


async def _find_script(given: Path, repo: Path) -> Path:
    for path in (given, given / WORKFLOW_FILE):
        if os.path.isfile(path):
            return path.absolute()
    saved = {skill.name: skill for skill in find_skills((await UserRepo.open(repo)).root)[0] if skill.has_workflow}
    if str(given) not in saved:
        raise InputError(f"{given} is no script and no saved workflow. Saved here: {', '.join(saved) or 'none'}.")
    return saved[str(given)].folder / WORKFLOW_FILE


def _workflow_state(run_id: str) -> WorkflowState:
    if not isinstance(state := state_of(run_id), WorkflowState):
        raise InputError(f"Run {state.id} is not a workflow.")
    return state


def _as_workflow(result: object) -> WorkflowResult:
    assert isinstance(result, WorkflowResult)
    return result
