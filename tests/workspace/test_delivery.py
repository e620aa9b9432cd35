import os
from pathlib import Path

import pytest

from agent.errors import InputError
from tests.support.repos import commit_files, fingerprint, git, make_repo, write_files

TEXT = "".join(f"line {number}\n" for number in range(10))
FILES = {"a": TEXT, "src/b": "1\n", "tool": "x", "was-file": "x", "was-folder/x": "x"}


@pytest.fixture
def repo(tmp_path):
    return make_repo(tmp_path / "repo", FILES)


@pytest.mark.parametrize("kind", ["worktree", "detached", "shallow", "unborn", "sha256"])
async def test_each_kind_of_checkout_gets_its_branch(repo, tmp_path, start, kind):
    commit_files(repo, {"c": ""})
    place = tmp_path / "place"
    making = {
        "worktree": ["worktree", "add", str(place)],
        "detached": ["worktree", "add", "--detach", str(place)],
        "shallow": ["clone", "--depth=1", repo.as_uri(), str(place)],
        "unborn": ["init", str(place)],
        "sha256": ["init", "--object-format=sha256", str(place)],
    }
    git(repo, *making[kind])
    if kind == "sha256":
        commit_files(place, FILES)
    agent = await start(write_files(place, {"src/b": "2\n"}) / "src")
    await agent.step("git log; echo done >new; git push -q origin HEAD:side")
    assert await agent.deliver() == "agent/run"
    assert git(place, "show", "agent/run:new") == "done"
    git(place, "fsck", "--full")
    assert not list(tmp_path.rglob("FETCH_HEAD"))


async def test_no_branch_of_the_users_moves(repo, start):
    agent = await start(repo)
    first = (await agent.step("touch 1")).commit
    assert [await agent.deliver("main"), await agent.deliver("main")] == ["main-2", "main-2"]
    second = (await agent.step("touch 2")).commit
    assert await agent.deliver("main", replacing=first) == "main-2"
    git(repo, "checkout", "main-2")
    await agent.step("touch 3")
    assert await agent.deliver("main", replacing=second) == "main-3"
    assert await agent.deliver("main/x") == "main-x"
    assert git(repo, "rev-parse", "main", "main-2").split() == [agent.baseline.head, second]


@pytest.mark.parametrize("is_git", [True, False])
async def test_apply(tmp_path, start, is_git):
    folder = (make_repo if is_git else write_files)(tmp_path / "project", FILES)
    agent = await start(folder)
    await agent.step(
        "sed -i 's/line 1/agent/' a; rm -r src was-*; chmod +x tool; printf '\\0\\xff' >image; ln -s a link;"
        "mkdir was-file; touch was-file/x was-folder"
    )
    write_files(folder, {"a": TEXT.replace("line 8", "user").replace("\n", "\r\n")})
    before = fingerprint(folder / ".git")

    assert len(await agent.apply()) == 9

    expected = TEXT.replace("line 8", "user").replace("line 1", "agent").replace("\n", "\r\n")
    assert (folder / "link").read_bytes() == expected.encode()
    assert (folder / "image").read_bytes() == b"\0\xff"
    assert os.access(folder / "tool", os.X_OK)
    assert set(os.listdir(folder)) - {".git"} == {"a", "image", "link", "tool", "was-file", "was-folder"}
    assert (folder / "was-file/x").is_file() and (folder / "was-folder").is_file()
    assert fingerprint(folder / ".git") == before
    with pytest.raises(InputError, match="already in your files"):
        await agent.apply()
    assert await agent.deliver() == ("agent/run" if is_git else None)


async def test_a_conflict_or_a_link_in_the_way_changes_nothing(repo, tmp_path, start):
    agent = await start(repo)
    await agent.step("echo agent | tee a src/b mine fine")
    (repo / "src").rename(tmp_path / "outside")
    (repo / "src").symlink_to(tmp_path / "outside")
    before = fingerprint(write_files(repo, {"a": "user\n", "mine": "user\n"}).parent)
    with pytest.raises(InputError, match=r"a \(you changed it too\), mine \(.*\), src/b \(src is a link"):
        await agent.apply()
    assert fingerprint(tmp_path) == before


async def test_a_failed_write_is_undone(repo, start, monkeypatch):
    def full_disk(*_):
        raise OSError(28, "No space left on device")

    agent = await start(repo)
    await agent.step("echo 2 >a; rm tool; mkdir new; touch new/x; ln -s a z")
    before = fingerprint(repo), sorted(os.listdir(repo))
    monkeypatch.setattr(Path, "symlink_to", full_disk)
    with pytest.raises(InputError, match="No space left"):
        await agent.apply()
    assert (fingerprint(repo), sorted(os.listdir(repo))) == before


async def test_without_uncommitted(repo, origin, start):
    agent = await start(write_files(repo, {"a": TEXT.replace("line 8", "user")}))
    await agent.step("sed -i 's/line 1/agent/' a")
    await agent.step("touch new; rm tool")
    tip = await origin.without_uncommitted(agent.baseline, agent.head)
    assert await origin.read(tip, ["a", "new", "tool"]) == {"a": TEXT.replace("line 1", "agent").encode(), "new": b""}
    assert git(origin.path, "log", "--format=%s", tip) == "A step\nA step\nFirst commit"
    assert await origin.without_uncommitted(agent.baseline, agent.head) == tip
    await agent.step("sed -i s/user/both/ a")
    with pytest.raises(InputError, match="changes to a build on your uncommitted work"):
        await origin.without_uncommitted(agent.baseline, agent.head)
