"""`agent doctor`: tries each thing that a run needs, and says how to mend what fails."""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from agent.api.options import vetted
from agent.config import Settings, home, load_settings, with_options
from agent.errors import AgentError, InputError
from agent.llm import Finding, RecallReport, Trial, check_models, measure_recall
from agent.llm.catalog import model_names
from agent.memory.knowledge import load_knowledge
from agent.runner.ownership import masker_for, new_run_id
from agent.sandbox import Sandbox, SandboxSpec, discard_sandbox, open_sandbox, resolve_backend
from agent.sandbox.browser import check_browser
from agent.store import RunLog, open_store
from agent.workspace import UserRepo
from agent.workspace.git import Git
from agent.workspace.user_repo import holds_home

Progress = Callable[[str], None]
ENGINES = {
    "docker": ("A Docker engine answers.", ""),
    "bubblewrap": ("bubblewrap, with this machine's own tools.", "To use images, start a Docker engine."),
    "none": ("None: commands run as you, with no walls.", "Use that only inside another sandbox."),
}


class Doctor:
    def __init__(self, folder: Path, options: Mapping[str, Any], progress: Progress = lambda _: None) -> None:
        self._folder, self._options, self._progress = folder, options, progress
        # What stands if the config files turn out to be unusable.
        self.settings = with_options(Settings(), options)

    async def examine(self) -> AsyncIterator[Finding]:
        """Each finding as it is made. One that fails leaves out only those that depend on it."""
        for finding in await self._examine_repo():
            yield self._masked(finding)
        # The models' library takes seconds to import, and the sandbox is tried meanwhile.
        models = asyncio.create_task(check_models(self.settings))
        try:
            for finding in await self._examine_sandbox():
                yield self._masked(finding)
            for finding in await models:
                yield self._masked(finding)
        finally:
            models.cancel()

    async def measure_reasoning(self, on_trial: Callable[[Trial], None] = lambda _: None) -> RecallReport:
        """Each trial is stored as it ends. Call it after `examine`, which reads the config."""
        store, mask, model = open_store(), masker_for(self.settings), model_names(self.settings).executor

        def record(trial: Trial) -> None:
            store.add_reasoning_trial(model, trial.control, trial.outcome, mask(trial.detail))
            on_trial(trial)

        return await measure_recall(self.settings, on_trial=record)

    async def _examine_repo(self) -> list[Finding]:
        repo, findings = None, []
        try:
            findings.append(Finding("git", True, await Git(Path("/")).text("--version")))
            repo = None if holds_home(self._folder.resolve()) else await UserRepo.open(self._folder)
        except AgentError as error:
            findings.append(Finding("repo" if findings else "git", False, str(error)))
        if repo:
            findings.append(Finding("repo", True, f"{repo.root}{'' if repo.is_git else ', a plain folder'}"))
        root = repo.root if repo else None
        return [*findings, self._read_config(root), self._read_knowledge(root)]

    def _read_config(self, root: Path | None) -> Finding:
        try:
            # The user's own settings still choose the model and the back end if the repo's are refused.
            self.settings = load_settings(None, self._options)[0]
            self.settings, notices = load_settings(root, self._options)
            self.settings = vetted(self.settings)
            open_store()
        except AgentError as error:
            return Finding("config", False, str(error))
        return Finding("config", True, f"Valid. State is kept in {home()}.", " ".join(notices))

    def _read_knowledge(self, root: Path | None) -> Finding:
        try:
            library = load_knowledge(root, self.settings.knowledge)
        except InputError as error:
            return Finding("knowledge", False, str(error))
        count = len(library.entries)
        return Finding("knowledge", True, f"{count} {'entry' if count == 1 else 'entries'}.", " ".join(library.notices))

    async def _examine_sandbox(self) -> list[Finding]:
        settings = self.settings
        try:
            backend = await resolve_backend(
                "docker" if settings.sandbox == "auto" and settings.image else settings.sandbox
            )
        except AgentError as error:
            return [Finding("engine", False, str(error))]
        name, findings = f"doctor-{new_run_id()}", [Finding("engine", True, *ENGINES[backend])]
        try:
            spec = SandboxSpec(name, backend, settings.image, settings.workdir, settings.memory_mb, settings.processes)
            # The lock tells `agent clean` that the sandbox is in use.
            with RunLog(open_store(), name):
                findings += await self._try_sandbox(spec)
        except AgentError as error:
            findings.append(Finding("image" if backend == "docker" else "sandbox", False, str(error)))
        finally:
            with suppress(AgentError):
                await discard_sandbox(name)
        return findings

    async def _try_sandbox(self, spec: SandboxSpec) -> list[Finding]:
        sandbox = await open_sandbox(spec, self._progress)
        try:
            return [await _try_commands(sandbox, spec), await self._try_browser(sandbox)]
        finally:
            await sandbox.close()

    async def _try_browser(self, sandbox: Sandbox) -> Finding:
        try:
            version = await check_browser(sandbox, self._progress)
        except AgentError as error:
            return Finding("browser", False, str(error), "Runs that need no browser work without it.")
        return Finding("browser", True, f"{version} opens a page, clicks and takes a screenshot.")

    def _masked(self, finding: Finding) -> Finding:
        mask = masker_for(self.settings)
        return Finding(finding.subject, finding.ok, mask(finding.detail), mask(finding.fix))


async def _try_commands(sandbox: Sandbox, spec: SandboxSpec) -> Finding:
    subject, what = ("image", spec.image or "The default image") if spec.backend == "docker" else ("sandbox", "It")
    if (await sandbox.run("git --version")).exit_code:
        return Finding(subject, False, f"{what} starts, but git does not run in it.", "Install git there.")
    return Finding(subject, True, f"{what} starts and runs commands.")
