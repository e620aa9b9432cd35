import asyncio

import pytest

from agent.errors import InputError
from tests.support.repos import git, make_repo


@pytest.fixture
def repo(tmp_path):
    return make_repo(tmp_path / "repo", {"a": "1\n"})


def push(name):
    return f"touch {name}; git add .; git commit -qm {name}; git push -q origin HEAD:{name}"


async def test_agents_push_at_once_and_another_merges(repo, origin, start):
    heard = {}
    one, two, merger = [await start(repo, on_push=heard.__setitem__) for _ in range(3)]
    await asyncio.gather(one.step(push("one")), two.step(push("two")))
    branches = await origin.branches()
    assert heard == branches == one.workspace.pushed | two.workspace.pushed
    assert git(origin.path, "rev-parse", f"{one.head}^@") == one.baseline.commit

    await merger.step("git fetch -q; git merge -q --no-edit origin/one; git merge -q --no-commit origin/two")
    assert set(git(origin.path, "rev-parse", f"{merger.head}^@").split()) == {one.baseline.commit, *branches.values()}
    assert merger.workspace.ledger.fetched == merger.workspace.ledger.offered == set(branches.values())
    assert not one.workspace.ledger.offered


async def test_a_merge_that_changes_no_file_is_recorded_once(repo, origin, start):
    author, merger = await start(repo), await start(repo)
    await author.sh(f"{push('one')}; git commit -q --allow-empty -m More; git push -q origin HEAD:one")
    tip = await origin.resolve("origin/one")
    checkpoint = await merger.step("git fetch -q; git merge -q --no-edit --no-ff -s ours origin/one")
    assert git(origin.path, "rev-parse", f"{checkpoint.commit}^@").split() == [merger.baseline.commit, tip]
    assert (await merger.step("true")).commit == checkpoint.commit
    await merger.workspace.restore(tip)
    assert await merger.sh("echo *") == "a one"


async def test_only_ordinary_branches_can_be_touched(repo, origin, start):
    agent = await start(repo)
    kept = f"refs/kept/{(await agent.step('echo 2 >a; git commit -qa --amend -m Other')).commit}"
    refs = git(origin.path, "for-each-ref")
    assert "kept" not in await agent.sh("git ls-remote origin")
    for refspec in ("+HEAD:baseline", ":baseline", f"+HEAD:{kept}", f":{kept}", "HEAD:refs/tags/x"):
        assert (await agent.attempt(f"git push origin {refspec}"))[0], refspec
    _, output = await agent.attempt(
        "tree=$(printf '100644 blob %s\\t.git\\n' $(git rev-parse HEAD:a) | git mktree);"
        "git push origin $(git commit-tree -m Bad $tree):refs/heads/bad"
    )
    assert "hasDotgit" in output
    assert git(origin.path, "for-each-ref") == refs


async def test_branches_from_the_host(repo, origin, take):
    commit = (await take(repo)).commit
    await origin.set_branch("fix/a", commit)
    assert await origin.branches() == {"fix/a": commit}
    assert await origin.resolve("fix/a") == await origin.resolve(commit[:10]) == commit
    assert await origin.is_ancestor(commit, commit)
    await origin.set_branch("fix/a", None)
    assert await origin.resolve("fix/a") is await origin.resolve("--all") is None
    with pytest.raises(InputError, match="name of a branch"):
        await origin.set_branch("baseline", None)
