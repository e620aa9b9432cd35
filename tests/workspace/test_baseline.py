import os
import shutil
import subprocess

import pytest

from agent.errors import InputError
from agent.workspace import UserRepo
from tests.support.repos import commit_files, fingerprint, git, make_repo, write_files


@pytest.fixture
def repo(tmp_path):
    return make_repo(tmp_path / "repo", {"a": "1\n", "b": "1\n", "src/c": "1\n", ".gitignore": ".env\ndata/\n"})


def sparse_file(path):
    with path.open("wb") as stream:
        stream.truncate(2_000_000_000)


async def test_uncommitted_work_is_one_labelled_commit_and_the_repo_is_untouched(repo, origin, take):
    write_files(repo, {"a": "stashed\n"})
    git(repo, "stash")
    write_files(repo, {"a": "staged\n", "new": "staged\n"})
    git(repo, "add", "a", "new")
    git(repo, "rm", "--cached", "b")
    write_files(repo, {"a": "unstaged\n", "src/c": "1\n", "notes/x": "", "notes/y": "", ".env": "KEY=1"})
    before = fingerprint(repo)

    baseline = await take(repo)

    assert fingerprint(repo) == before
    assert await origin.read(baseline.commit, ["a", "b", "new", ".env"]) == {"a": b"unstaged\n", "new": b"staged\n"}
    assert baseline.untracked == ["b", "notes/"]
    assert git(origin.path, "log", "-1", "--format=%P %an %s", baseline.commit) == (
        f"{baseline.head} Longleash Uncommitted work from before the run"
    )
    assert await take(repo) == baseline


async def test_nothing_of_the_repos_runs_or_is_carried(repo, tmp_path, origin, take, monkeypatch):
    alarm = f"#!/bin/sh\ntouch {tmp_path}/ran\ncat\n"
    commit_files(repo, {".gitattributes": "b filter=crypt\n"})
    hooks = ["post-index-change", "reference-transaction", "alarm"]
    write_files(repo, {"a": "2\n", "b": "plain text\n", **{f".git/hooks/{name}": alarm for name in hooks}})
    for name in ("core.fsmonitor", "filter.crypt.clean"):
        git(repo, "config", name, str(repo / ".git/hooks/alarm"))
    git(repo, "remote", "add", "origin", "https://me:made-up-token@git.invalid/repo")
    for name in ("GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE", "GIT_OBJECT_DIRECTORY"):
        monkeypatch.setenv(name, str(tmp_path / "elsewhere"))

    baseline = await take(repo)
    await origin.deliver(await UserRepo.open(repo), baseline.commit, "agent/run")

    assert os.listdir(tmp_path) == ["repo"]
    assert await origin.read(baseline.commit, ["a", "b"]) == {"a": b"2\n", "b": b"1\n"}
    assert baseline.notices[0].endswith("may be missing: b.")
    assert not any(b"made-up-token" in content for content, *_ in fingerprint(origin.path).values())


async def test_the_copy_outlives_the_users_repo(repo, origin, take):
    baseline = await take(repo)
    shutil.rmtree(repo)
    assert baseline.commit == baseline.head
    git(origin.path, "fsck", "--full")
    assert await origin.read(baseline.commit, ["src/c"]) == {"src/c": b"1\n"}


async def test_include(repo, origin, take):
    files = ["notes/x", "notes/.env.local", "notes/__pycache__/x.pyc", "data/rows", ".env", "src/extra", "other"]
    write_files(repo, dict.fromkeys(files, "x"))
    await take(repo)
    baseline = await take(repo / "src", "notes/", "data", str(repo / ".env"), "extra")
    changes = await origin.changes(baseline.head, baseline.commit)
    assert [change.path for change in changes] == [".env", "data/rows", "notes/x", "src/extra"]
    assert baseline.untracked == ["notes/.env.local", "other"]
    assert baseline.notices == ["Not taken in (may hold secrets): notes/.env.local."]


@pytest.mark.parametrize("name", ["missing", "../outside", "link/outside", ".git/config", ""])
async def test_a_bad_include_is_refused(repo, tmp_path, take, name):
    write_files(tmp_path, {"outside": ""})
    (repo / "link").symlink_to(tmp_path)
    with pytest.raises(InputError, match="Cannot include"):
        await take(repo, name)


@pytest.mark.parametrize("has_git", [False, True])
async def test_a_folder_with_no_commits(tmp_path, origin, take, has_git):
    names = ["app.py", ".env", ".env.example", "id_rsa", "x.log", "node_modules/x/i.js", "env/pyvenv.cfg", "env/x"]
    folder = write_files(tmp_path / "plain", {**dict.fromkeys(names, "x"), ".gitignore": "*.log"})
    make_repo(folder / "nested", {"lib.py": "x"})
    sparse_file(folder / "huge")
    if has_git:
        git(folder, "init")

    baseline = await take(folder)

    assert baseline.head is None
    assert await origin.files(baseline.commit) == [".env.example", ".gitignore", "app.py", "nested/lib.py"]
    assert baseline.untracked == [".env", "env/", "huge", "id_rsa", "node_modules/", "x.log"]
    assert "Not taken in (larger than 500 MB): huge." in baseline.notices
    assert (folder / ".git").exists() == has_git


async def test_a_tracked_file_that_grew_to_2_gb_is_skipped_and_named(repo, take):
    sparse_file(repo / "a")
    baseline = await take(repo)
    assert (baseline.commit, baseline.notices) == (baseline.head, ["Not taken in (larger than 500 MB): a."])


async def test_in_the_middle_of_a_merge(repo, origin, take):
    git(repo, "checkout", "-b", "side")
    commit_files(repo, {"a": "side\n", "added": "side\n"})
    git(repo, "checkout", "main")
    commit_files(repo, {"a": "main\n"})
    with pytest.raises(AssertionError, match="CONFLICT"):
        git(repo, "merge", "side")
    baseline = await take(repo)
    assert await origin.read(baseline.commit, ["a", "added"]) == {"a": (repo / "a").read_bytes(), "added": b"side\n"}
    assert "unresolved conflicts" in baseline.notices[0]


async def test_a_sparse_checkout_with_autocrlf(repo, origin, take):
    git(repo, "sparse-checkout", "set", "--cone", "--sparse-index", "other")
    git(repo, "config", "core.autocrlf", "true")
    write_files(repo, {"a": "1\r\n", "b": "2\r\n"})
    before = fingerprint(repo)
    baseline = await take(repo)
    assert [change.path for change in await origin.changes(baseline.head, baseline.commit)] == ["b"]
    assert await origin.read(baseline.commit, ["b", "src/c"]) == {"b": b"2\n", "src/c": b"1\n"}
    assert fingerprint(repo) == before


async def test_a_link_is_never_followed(repo, tmp_path, origin, take):
    write_files(tmp_path, {"private/c": "private"})
    shutil.rmtree(repo / "src")
    (repo / "src").symlink_to(tmp_path / "private")
    (repo / "a").unlink()
    (repo / "a").symlink_to("../private/c")
    assert await origin.read((await take(repo)).commit, ["a", "src/c"]) == {"a": b"../private/c"}


async def test_a_partial_clone(repo, tmp_path, origin, take):
    commit_files(repo, {"a": "only in the past\n"})
    commit_files(repo, {"a": "2\n"})
    git(repo, "config", "uploadpack.allowFilter", "true")
    git(tmp_path, "clone", "--filter=blob:none", repo.as_uri(), "partial")
    before = fingerprint(tmp_path / "partial")
    baseline = await take(tmp_path / "partial")
    assert await origin.read(baseline.commit, ["a"]) == {"a": b"2\n"}
    assert "no history before HEAD" in baseline.notices[0]
    assert fingerprint(tmp_path / "partial") == before


async def test_the_list_of_untracked_files_is_bounded(repo, take):
    baseline = await take(write_files(repo, {f"file{number}": "" for number in range(130)}))
    assert len(baseline.untracked) == 100
    assert baseline.notices == ["30 more untracked files and folders stay out."]


async def test_which_folders_open(repo, tmp_path, monkeypatch):
    write_files(repo, {"data/x": ""})
    subprocess.run(["git", "init", "--quiet", "--bare", tmp_path / "bare"], check=True)
    assert await UserRepo.open(repo / "src") == UserRepo(repo, "src", is_git=True)
    assert await UserRepo.open(repo / "data") == UserRepo(repo / "data", "", is_git=False)
    monkeypatch.setenv("HOME", str(repo))
    assert await UserRepo.open(repo / "src") == UserRepo(repo / "src", "", is_git=False)
    refused = {repo: "home", repo.parents[-1]: "home", repo / "a": "not a folder", tmp_path / "bare": "checkout"}
    for path, cause in refused.items():
        with pytest.raises(InputError, match=cause):
            await UserRepo.open(path)
