"""Replays the agent's commits on the user's HEAD, leaving the user's uncommitted work behind."""

from agent.errors import InputError
from agent.records import Baseline
from agent.workspace.apply import Conflict, Version, merge_versions
from agent.workspace.paths import shown
from agent.workspace.private_repo import Difference, Entry, PrivateRepo

AUTHORSHIP = {
    "GIT_AUTHOR_NAME": "%an",
    "GIT_AUTHOR_EMAIL": "%ae",
    "GIT_AUTHOR_DATE": "%aI",
    "GIT_COMMITTER_NAME": "%cn",
    "GIT_COMMITTER_EMAIL": "%ce",
    "GIT_COMMITTER_DATE": "%cI",
}


async def without_uncommitted(private: PrivateRepo, baseline: Baseline, head: str) -> str:
    """Names, dates and messages are kept, so the result is the same each time. A merge becomes a plain commit."""
    if baseline.head is None:
        raise InputError("The run began in a folder with no commits. Commit your files, and run it again.")
    if baseline.head == baseline.commit:
        return head
    tip, previous = baseline.head, baseline.commit
    users_own = {path: old for path, old, _ in await private.differences(tip, previous)}
    for commit in (await private.git.text("rev-list", "--first-parent", "--reverse", head, f"^{previous}")).split():
        entries = {}
        for change in await private.differences(previous, commit):
            if change.path in users_own:
                users_own[change.path] = await carry_over(private, change, users_own[change.path])
            entries[change.path] = users_own.get(change.path, change.new)
        details = await private.git.text(
            "log", "-1", f"--format=format:{'%x00'.join(AUTHORSHIP.values())}%x00%B", commit
        )
        *people, message = details.split("\0")
        tree = await private.tree_with(tip, entries)
        tip = await private.commit(tree, [tip], f"{message}\n", dict(zip(AUTHORSHIP, people, strict=True)))
        previous = commit
    return tip


async def carry_over(private: PrivateRepo, change: Difference, onto: Entry | None) -> Entry | None:
    sides = (change.old, onto, change.new)
    blobs = await private.blobs(entry.id for entry in sides if entry)
    try:
        merged = await merge_versions(private, *(entry and Version(entry.mode, blobs[entry.id]) for entry in sides))
    except Conflict:
        raise InputError(
            f"The agent's changes to {shown(change.path)} build on your uncommitted work, and do not apply without it."
            " Use `agent apply`, and commit both together."
        ) from None
    if merged is None:
        return None
    return Entry(merged.mode, await private.git.text("hash-object", "-w", "--stdin", stdin=merged.content))
