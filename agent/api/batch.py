"""Many tickets, or SWE-bench instances, as one workflow. Running the same batch again goes on with it."""

import hashlib
import json
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from agent.api.running import launch, resume
from agent.api.viewing import WORKFLOW, state_of, status
from agent.config import home, load_settings
from agent.errors import InputError, RunBusy
from agent.integrations.batch.outcomes import Outcome, outcomes_of, write_outcomes
from agent.integrations.batch.script import call_for, script_for
from agent.integrations.batch.tasks import Task, choose, read_tasks
from agent.records import Record, Usage
from agent.runner.result import EXIT_CODES
from agent.store import open_store
from agent.workflow.budget import MOST_BY_DEFAULT
from agent.workflow.images import IDENTITY
from agent.workflow.script import read_script
from agent.workflow.state import WorkflowState
from agent.workspace import UserRepo
from agent.workspace.git import Git

UNATTENDED = {"yes": True, "questions": False, "pr": False}


class BatchResult(Record):
    run_id: str
    summary: str
    folder: str
    """It holds the predictions and the table."""
    tasks: list[Outcome]
    usage: Usage

    @property
    def exit_code(self) -> int:
        statuses = {task.status for task in self.tasks}
        return EXIT_CODES["stopped" if "pending" in statuses else "done" if statuses == {"done"} else "failed"]


async def run_batch(
    source: str | os.PathLike[str],
    *,
    repo: str | os.PathLike[str] = ".",
    out: str | os.PathLike[str] | None = None,
    only: Sequence[str] = (),
    checks: Sequence[str] = (),
    retry_failed: bool = False,
    **options: Any,
) -> BatchResult:
    """Each task gets one try, as a benchmark's rules want, unless `retry_failed`. `options` are a run's."""
    source = Path(source).resolve()
    tasks = read_tasks(source)
    chosen = choose(tasks, only)
    place = await UserRepo.open(Path(repo)) if source.is_dir() else None
    batch = Batch(source, place.root / place.subfolder if place else None, Path(out).resolve() if out else None)
    batch.out.mkdir(parents=True, exist_ok=True)
    batch.folder.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(batch.folder / "lock", timeout=0):
            return await batch.run(tasks, chosen, batch.checks(checks), retry_failed, options | UNATTENDED)
    except Timeout:
        raise RunBusy("This batch is already at work in another process. See `agent list`.") from None


@dataclass(frozen=True)
class Batch:
    """These three say which batch it is."""

    source: Path
    repo: Path | None
    chosen_out: Path | None

    @property
    def name(self) -> str:
        digest = hashlib.sha256(os.fsencode(f"{self.source}\0{self.repo}\0{self.chosen_out}")).hexdigest()
        return f"{re.sub(r'[^A-Za-z0-9_.-]', '-', self.source.stem)[:40]}-{digest[:8]}"

    @property
    def folder(self) -> Path:
        return home() / "batches" / self.name

    @property
    def out(self) -> Path:
        return self.chosen_out or self.folder

    def state(self) -> WorkflowState | None:
        rows = [row for row in open_store().runs() if row.kind == WORKFLOW and row.title == f"Batch {self.name}"]
        state = state_of(rows[0].id) if rows else None
        return state if isinstance(state, WorkflowState) else None

    def checks(self, given: Sequence[str]) -> list[str]:
        """They belong to each task and not to the workflow, so they are kept beside its script."""
        kept = self.folder / "checks.json"
        if given or not kept.exists():
            kept.write_text(json.dumps([*load_settings(None, {"checks": list(given)})[0].checks]))
        return list(json.loads(kept.read_text()))

    async def run(
        self, tasks: list[Task], chosen: set[str], checks: list[str], retry_failed: bool, options: dict[str, Any]
    ) -> BatchResult:
        calls, state = [call_for(task, checks) for task in tasks], self.state()
        so_far = {outcome.id: outcome.status for outcome in outcomes_of(state, calls)} if state else {}
        # A workflow replays what is done and runs what failed again, so that is left out of its script.
        wanted = {name for name in chosen if retry_failed or so_far.get(name) != "failed"}
        ended = state is not None and state.halted is not None and state.halted.status in ("done", "failed")
        if state:
            _refuse_other_models(state, options)
        if repos := {task.id: task.repo.model_dump() for task in tasks if task.repo and task.id in wanted}:
            options = options | {"repos": repos}
        try:
            if not ended or any(so_far[name] != "done" for name in wanted):
                await self._work(state, [call for call in calls if call["label"] in wanted], options)
        finally:
            result = await self._write_up(calls, chosen)
        assert result
        return result

    async def _work(self, state: WorkflowState | None, calls: list[dict[str, Any]], options: dict[str, Any]) -> None:
        known = state.settings if state else load_settings(None, {})[0]
        concurrency = options.get("concurrency") or known.concurrency or MOST_BY_DEFAULT
        (script := self.folder / "batch.py").write_text(script_for(self.name, calls, concurrency), encoding="utf-8")
        if state:
            await resume(state.id, **options)
        else:
            repo = self.repo or await self._empty_repo()
            await launch(WORKFLOW, f"Batch {self.name}", [read_script(script)], repo=repo, **options)

    async def _write_up(self, calls: list[dict[str, Any]], chosen: set[str]) -> BatchResult | None:
        """What an earlier `only` chose stays in the files."""
        if not (state := self.state()):
            return None
        outcomes = [outcome for outcome in outcomes_of(state, calls) if outcome.id in chosen or outcome.final]
        model = state.prepared.models["executor"] if state.prepared else ""
        await write_outcomes(self.out, outcomes, f"longleash__{model.rpartition('/')[2]}")
        whole = status(state.id)
        summary = "" if whole.status == "done" else whole.summary
        return BatchResult(run_id=state.id, summary=summary, folder=str(self.out), tasks=outcomes, usage=whole.usage)

    async def _empty_repo(self) -> Path:
        """A workflow has a repo of its own, though each of these tasks brings another."""
        (folder := self.folder / "empty").mkdir(exist_ok=True)
        git = Git(folder, config=IDENTITY).using(GIT_CONFIG_GLOBAL=os.devnull)
        await git("init", "--quiet", "--template=")
        await git("commit", "--quiet", "--allow-empty", "--message", "Nothing")
        return folder


def _refuse_other_models(state: WorkflowState, options: dict[str, Any]) -> None:
    """One file of predictions speaks for one model."""
    for name in ("model", "planner_model", "executor_model"):
        used, given = getattr(state.settings, name), options.get(name)
        if given and given != used and not given.startswith("script:") and status(state.id).turns:
            raise InputError(f"This batch began with another {name.replace('_', ' ')}. Give this one its own --out.")
