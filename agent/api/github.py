"""From a run to a draft pull request. Nothing here happens unless the user has asked for it."""

from dataclasses import dataclass
from pathlib import Path

from agent import events
from agent.api.viewing import state_class, state_of, status
from agent.config import home
from agent.errors import InputError
from agent.integrations.github.issues import issue_of
from agent.integrations.github.pulls import LONGEST_REPORT, PullRequest, find_pull_request, open_draft
from agent.integrations.github.remotes import Route, find_route
from agent.integrations.github.text import inert, without_paths
from agent.records import Baseline
from agent.runner.ownership import masker_for, owning
from agent.runner.places import origin_of, repo_of
from agent.runner.report import report
from agent.runner.result import RunResult
from agent.runner.state import RunState
from agent.store import open_store
from agent.workflow.report import workflow_report
from agent.workflow.result import WorkflowResult
from agent.workflow.state import WorkflowState
from agent.workspace import UserRepo
from agent.workspace.git import Git

WITHOUT_UNCOMMITTED = "The checks ran with its author's uncommitted changes in place. This branch does not have those."


@dataclass(frozen=True)
class Proposal:
    """A run's work, and its way to GitHub."""

    state: RunState
    baseline: Baseline
    commit: str
    route: Route

    @classmethod
    async def of(cls, run_id: str, base: str | None = None) -> Proposal:
        state = state_of(run_id)
        if not (commit := state.result_commit):
            hint = " If it left several branches, name a child." * isinstance(state, WorkflowState)
            raise InputError(f"Run {state.id} has no branch to propose.{hint}")
        # A child may start from another's work. What is the user's own is in its workflow's baseline.
        baseline = state.baseline
        if isinstance(parent := state.started.parent and state_of(state.started.parent), WorkflowState):
            baseline = parent.other_repos.get(state.started.repo, parent.baseline)
        return cls(state, baseline, commit, await find_route(repo_of(state), baseline.head, base))

    @property
    def branch(self) -> str:
        return f"agent/{self.state.id}"

    async def find(self) -> PullRequest | None:
        return await find_pull_request(self.route, self.branch)

    async def publish(self, result: RunResult) -> str:
        origin, existing = origin_of(self.state), await self.find()
        commit = await origin.without_uncommitted(self.baseline, self.commit)
        await self.route.source.push(origin, commit, self.branch)
        if existing:
            await existing.update(self._body(result))
        return (existing or await open_draft(self.route, self.branch, result.title, self._body(result))).url

    def _body(self, result: RunResult) -> str:
        """The report, without what is about the user's own machine."""
        state = state_of(self.state.id)
        assert state.taken
        state.notices = []
        state.taken = state.taken.model_copy(update={"baseline": state.baseline.model_copy(update={"untracked": []})})
        result = result.model_copy(update={"branch": self.branch, "pull_request": None})
        if isinstance(state, WorkflowState) and isinstance(result, WorkflowResult):
            text, files = workflow_report(state, result), [state.script.path] if state.script else []
        else:
            text, files = report(state, result), []
        models = state.prepared.models.values() if state.prepared else ()
        files += [name.removeprefix("script:") for name in models if name.startswith("script:")]
        places = {state.started.repo: ".", str(home()): "$AGENT_HOME", str(Path.home()): "~"}
        text = without_paths(text, places | {file: Path(file).name for file in files})
        text = masker_for(state.settings)(text.partition("\n")[2].strip())  # Its first line is the title.
        if len(text) > LONGEST_REPORT:
            text = text[:LONGEST_REPORT] + f"\n\n… `agent report {state.id}` has the rest."
        issue = issue_of(state.started.ticket)
        link = issue and f"{'Closes' if result.status == 'done' else 'For'} {issue}"
        note = WITHOUT_UNCOMMITTED * (self.baseline.head != self.baseline.commit)
        return "\n\n".join(filter(None, [link, note, inert(text)]))


async def open_pull_request(run_id: str, *, base: str | None = None) -> RunResult:
    """Pushes the run's finished steps and opens a draft, or brings the one that it has up to date."""
    store = open_store()
    row = store.find(run_id)
    result = status(row.id)
    with owning(store, row.id, state_class(row.kind)) as (log, state):
        url = await (await Proposal.of(row.id, base)).publish(result)
        result = result.model_copy(update={"pull_request": url})
        if url != state.pull_request:
            with store.transaction():
                log.record(events.Published(url=url))
                store.set_result(row.id, result.model_dump_json() if row.result else None)
    return result


async def check_route(repo: UserRepo) -> None:
    """Raises InputError if work that starts from the repo's HEAD could not become a pull request."""
    await find_route(repo, await Git(repo.root).ask("rev-parse", "--verify", "HEAD") if repo.is_git else None)
