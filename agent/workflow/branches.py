"""Code moves between children by branch. This keeps track of who left which, and takes them to the user's repo."""

import re
from pathlib import Path

from agent import events
from agent.errors import InputError
from agent.runner.delivery import deliver_branch
from agent.runner.places import repo_of
from agent.runner.state import RunState
from agent.store import RunLog, open_store
from agent.workflow.events import BranchesDelivered, DeliveredBranch, Request, Traces
from agent.workflow.repos import OWN, origin_for
from agent.workflow.state import Call, WorkflowState
from agent.workspace import Origin, UserRepo
from agent.workspace.delivery import list_branches
from agent.workspace.git import Git
from agent.workspace.private_repo import BASELINE_BRANCH

TRUNKS = {BASELINE_BRANCH, "HEAD", "main", "master"}
LISTS_BRANCHES = re.compile(
    r"refs/remotes|FETCH_HEAD|ls-remote|for-each-ref|show-ref|"
    r"\b(branch|log|rev-list|show-branch)( +[^\s;&|]+){0,8}? +--(all|remotes)\b|\bbranch( +-\S+){0,4}? +-\w*[ra]"
)


class Branches:
    """The `origin` of one pass, which holds only what this pass's calls have left there."""

    def __init__(self, state: WorkflowState) -> None:
        self._state = state
        self._makers: dict[tuple[str, str], tuple[str, str]] = {}
        """For each repo and commit, the call that left a branch there, and the branch."""
        self._left_at: dict[str, int] = {}
        """For each branch, when the last call that left it ended."""
        self.newest = 0

    def newest_named(self, request: Request) -> int:
        names = _words(f"{request.prompt} {request.base or ''}") if self._left_at else ()
        return max((self._left_at.get(name, 0) for name in names), default=0)

    async def clear(self) -> None:
        for repo in (OWN, *self._state.other_repos):
            origin = origin_for(self._state, repo)
            for name in await origin.branches():
                await origin.set_branch(name, None)

    async def add(self, call: Call, traces: Traces, *, bring_back: bool) -> None:
        repo = call.made.repo
        for name, commit in traces.branches.items():
            if bring_back:
                await _set_unless_ahead(origin_for(self._state, repo), name, commit)
            if commit:
                self.note(call, name, commit)
                self.newest = max(self.newest, call.ended_at)
                self._left_at[name] = max(self._left_at.get(name, 0), call.ended_at)

    def note(self, call: Call, name: str, commit: str) -> None:
        self._makers.setdefault((call.made.repo, commit), (call.id, name))

    def fetched_from(self, call: Call) -> list[str]:
        """For a call that was cut off before it could be told what it built on."""
        fetched = origin_for(self._state, call.made.repo).ledger(call.id).fetched if call.began else set()
        done = [other for other in self._state.calls.values() if other.status == "done"] if fetched else []
        return [other.id for other in done if other.ended and fetched & set(other.ended.traces.branches.values())]

    async def start_for(self, repo: str, base: str | None) -> tuple[str | None, list[str]]:
        """The commit that `base=` names, and the call that made it."""
        if base is None:
            return None, []
        origin = origin_for(self._state, repo)
        commit = await origin.resolve(base)
        if commit is None and base == await _users_branch(self._state, repo):
            return None, []
        if commit is None:
            known = ", ".join(list(await origin.branches())[:20]) or "none yet"
            raise InputError(f"base={base!r} is no branch that an agent of this workflow has left. There are: {known}.")
        maker = self._makers.get((repo, commit))
        return commit, [maker[0]] if maker else []

    async def built_on(self, call: Call, child: RunState) -> tuple[list[str], bool]:
        """The calls whose branches the child used, and whether it came upon them without being told their names.

        `git fetch` brings every branch, so having fetched one is not yet using it.
        """
        repo, origin = call.made.repo, origin_for(self._state, call.made.repo)
        ledger = origin.ledger(child.id)
        replies = open_store().conversations(child.id, list(child.talks))
        commands = " ".join(c.arguments for e in replies if isinstance(e, events.Replied) for c in e.calls)
        commands = commands.replace("\\n", " ; ")
        told = _words(child.started.ticket)
        looked = looks_at_branches(commands, known={*told, *ledger.pushed})
        if not (offered := ledger.offered):
            return [], looked
        for other in self._state.current.values():
            if other.status == "running" and other is not call and other.made.repo == repo:
                for name, commit in origin.ledger(other.id).pushed.items():
                    self.note(other, name, commit)
        seen = {commit: self._makers[repo, commit] for commit in offered if (repo, commit) in self._makers}
        tips = [child.head, *ledger.pushed.values()]
        history = set((await origin.private.git.text("rev-list", *tips, f"^{child.baseline.commit}")).split())
        named = told | _words(commands)
        others = {commit: maker for commit, maker in seen.items() if maker[0] != call.id}
        used = [maker for commit, maker in others.items() if commit in history or {maker[1], commit} & named]
        if not used:
            return sorted({maker for maker, _ in others.values() if looked}), looked
        return sorted({maker for maker, _ in used}), any(name not in told for _, name in used)


def looks_at_branches(commands: str, known: set[str]) -> bool:
    """Whether the commands go through `origin` for branches other than the `known`."""
    reached = {name.rstrip(".") for name in re.findall(r"origin/([\w./-]*)", commands.replace("..", " "))}
    return bool(reached - known - TRUNKS or LISTS_BRANCHES.search(commands))


def _words(text: str) -> set[str]:
    """With each name's endings too, so that `origin/fix/a` names `fix/a`."""
    paths = [word.strip("./").split("/") for word in re.findall(r"[\w./-]+", text.replace("..", " "))]
    return {"/".join(parts[start:]) for parts in paths for start in range(min(len(parts), 4))}


async def _set_unless_ahead(origin: Origin, name: str, commit: str | None) -> None:
    """Two calls may have pushed one branch in another order than they ended in."""
    tip = await origin.resolve(name)
    if not (commit and tip and await origin.is_ancestor(commit, tip)):
        await origin.set_branch(name, commit)


async def _users_repo(state: WorkflowState, repo: str) -> UserRepo:
    return repo_of(state) if repo == OWN else await UserRepo.open(Path(repo))


async def _users_branch(state: WorkflowState, repo: str) -> str | None:
    return await Git((await _users_repo(state, repo)).root).ask("symbolic-ref", "--short", "HEAD")


async def deliver_branches(log: RunLog, state: WorkflowState) -> None:
    if not state.passes:
        return
    for repo in (OWN, *state.other_repos):
        place, origin = await _users_repo(state, repo), origin_for(state, repo)
        made = {name: commit for name, commit in (await origin.branches()).items() if name != state.branch_name}
        if not place.is_git or not (made or state.branches.get(repo)):
            continue
        existing, delivered = await list_branches(Git(place.root)), {}
        for name, commit in made.items():
            last = state.ever_delivered.get((repo, name))
            wanted = last.branch if last else _free_name(state, name, commit, existing)
            if existing.get(wanted) != commit:
                wanted = await origin.deliver(place, commit, wanted, replacing=last.commit if last else None) or wanted
            delivered[name] = DeliveredBranch(branch=wanted, commit=commit)
        if delivered != state.branches.get(repo):
            log.record(BranchesDelivered(repo=repo, branches=delivered))
    if not state.has_commits and not (state.conclusion and state.conclusion.status == "done"):
        return  # A pass that broke off before it had any files must not take the last one's away.
    # Git cannot hold a branch and a folder of branches under one name.
    nested = any(kept.branch.startswith(f"{state.branch_name}/") for kept in state.ever_delivered.values())
    await deliver_branch(log, state, f"{state.branch_name}/workflow" if nested else None)


def _free_name(state: WorkflowState, name: str, commit: str, existing: dict[str, str]) -> str:
    clashes = any(other.startswith(f"{name}/") or name.startswith(f"{other}/") for other in existing)
    return f"{state.branch_name}/{name}" if clashes or existing.get(name, commit) != commit else name
