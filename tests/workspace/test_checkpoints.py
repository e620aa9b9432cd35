import base64
import os

import pytest

from agent.workspace import Workspace, baseline
from tests.support.repos import commit_files, fingerprint, git, make_repo, write_files
from tests.support.sandboxes import BACKENDS, sandbox

SECRET = "made-up-secret-0123456789-abcdefghijklmnopqrstuvwxyz-0123456789-abcdef"


@pytest.fixture
def repo(tmp_path):
    return make_repo(tmp_path / "repo", {"a": "1\n", "src/b": "1\n"})


def kinds(checkpoint):
    return {change.path: change.kind for change in checkpoint.changes}


@pytest.mark.parametrize("backend", BACKENDS)
async def test_from_a_dirty_checkout_to_a_branch(repo, start, backend):
    git(repo, "config", "user.name", 'Zoë "Z" Test')
    write_files(repo, {"a": "mine\n", "untracked": ""})
    before = fingerprint(repo)
    async with sandbox(backend) as box:
        agent = await start(repo, inside=box)
        assert await agent.sh("git status --short; git log --format=%s; git remote; ls") == (
            "Uncommitted work from before the run\nFirst commit\norigin\na\nsrc"
        )
        checkpoint = await agent.step("git reset --hard; git clean -fdx; echo 2 >>a; rm -r src; echo new >c")
        assert await agent.sh("git status --short") == "M a\n D src/b\n?? c"
        assert await agent.sh("git diff --name-only main; git log -1 --format=%s origin/main") == (
            "a\nsrc/b\nUncommitted work from before the run"
        )
        await agent.sh("git commit -qam Mine; git push -q origin HEAD:side; git fetch -q")
    assert kinds(checkpoint) == {"a": "changed", "c": "added", "src/b": "deleted"}
    assert fingerprint(repo) == before
    assert await agent.deliver() == "agent/run"
    assert git(repo, "log", "-1", "--format=%an: %s", "agent/run") == 'Zoë "Z" Test: A step'
    assert fingerprint(repo).items() >= before.items()


@pytest.mark.parametrize(
    "mischief",
    [
        "git checkout -q --orphan other; git commit -qm Other",
        "git commit -qa --amend -m Rewritten; git reflog expire --expire=now --all; git gc -q --prune=now",
        "rm -rf .git",
        "rm -rf .git; git init -q",
        "touch .git/index.lock .git/HEAD.lock; echo '[broken' >>.git/config",
        "git update-index --assume-unchanged a; echo c >>.git/info/exclude; git config core.fsmonitor 'touch ran'",
        "for h in pre-commit reference-transaction; do printf '#!/bin/sh\ntouch ran' >.git/hooks/$h; done;"
        " chmod +x .git/hooks/*",
        'rm -r "$(dirname "$(cat .git/objects/info/alternates)")"',
        'rm -r "$(cat .git/objects/info/alternates)"/pack/*',
    ],
)
async def test_checkpoints_survive_what_the_model_does_to_git(repo, origin, start, mischief):
    agent = await start(repo)
    first = await agent.step("echo 2 >a")
    second = await agent.step(f"{mischief}; echo 3 >a; echo 1 >c")
    assert kinds(second) == {"a": "changed", "c": "added"}
    assert git(origin.path, "rev-parse", f"{second.commit}^@") == first.commit
    await agent.workspace.restore(first.commit)
    assert await agent.sh("cat a; ls; git rev-parse HEAD; git branch --show-current") == (
        f"2\na\nsrc\n{first.commit}\n{agent.workspace.branch}"
    )


async def test_junk_is_left_out_and_listed(repo, start):
    commit_files(repo, {"tracked.pyc": "1", "package.json": "{}", ".gitignore": "*.log"})
    agent = await start(repo)
    checkpoint = await agent.step(
        "mkdir -p src/__pycache__ node_modules/x env/lib dist build; touch src/__pycache__/b.pyc node_modules/x/i.js;"
        "touch env/pyvenv.cfg env/lib/x.py dist/app.js build/release.sh run.log; cp /bin/true app; truncate -s 2G huge;"
        "printf '\\x89PNG\\r\\n\\x1a\\n\\0' >logo.png; echo 2 >tracked.pyc; git init -q nested; touch nested/x"
    )
    assert kinds(checkpoint) == {"build/release.sh": "added", "logo.png": "added", "tracked.pyc": "changed"}
    assert checkpoint.left_out == {
        "app": "build output",
        "dist/": "build output",
        "env/": "installed dependencies",
        "huge": "larger than 100 MB",
        "nested/": "a git repo of its own",
        "node_modules/": "installed dependencies",
        "run.log": "ignored by .gitignore",
        "src/__pycache__/": "a cache or a tool's leftover",
    }


async def test_restore(repo, start):
    commit_files(repo, {".gitignore": "*.log\nenv/\n"})
    agent = await start(repo)
    await agent.sh("touch generated setup.log")
    await agent.workspace.mark_installed()
    done = await agent.step("echo 2 >a; touch new")
    assert (kinds(done), done.left_out) == ({"a": "changed", "new": "added"}, {})
    await agent.sh(
        "mkdir -p node_modules env stray/deep; touch node_modules/x env/pyvenv.cfg run.log stray/deep/x hidden;"
        "echo '../hidden\nhid' >src/.gitignore; touch src/hid; cp /bin/true app; rm src/b"
    )

    await agent.workspace.restore(agent.baseline.commit, files=done.commit)
    assert await agent.sh("echo * src/*") == "a app env generated new node_modules run.log setup.log src src/b"
    assert await agent.sh("git status --short -- a new") == "M a\n?? new"

    await agent.workspace.restore(agent.baseline.commit, pristine=True)
    assert await agent.sh("echo *; cat a") == "a env generated node_modules setup.log src\n1"


async def test_a_folder_that_the_image_filled(repo, box, start):
    folder = f"{box.state_dir}/filled"
    fill = "mkdir -p $0/node_modules; cd $0; git init; git remote add old x; echo 1 >a; touch -t 200101010000 a"
    await box.call(["sh", "-ec", f"{fill}; touch stale node_modules/x", folder])
    agent = await start(repo, folder=folder)
    assert await agent.sh("echo *; git remote; date -r a +%Y") == "a node_modules src\norigin\n2001"


async def test_connect_clears_locks_and_changes_no_files(repo, box, origin, start):
    agent = await start(repo)
    await agent.sh("echo 2 >a; touch .git/index.lock; git remote set-url origin gone")
    await Workspace(box, origin, "again", {}, folder=agent.workspace.folder).connect()
    assert await agent.sh("git add a; git fetch -q; cat a") == "2"


@pytest.mark.parametrize("command", [f"echo {SECRET} >c", f"echo x{SECRET} | base64 >c"])
async def test_a_secret_never_leaves(repo, origin, start, command):
    agent = await start(repo, secrets={"KEY": SECRET})
    objects = git(origin.path, "count-objects")
    checkpoint = await agent.step(f"{command}; echo 2 >a")
    assert (checkpoint.leaks, checkpoint.commit) == (["c"], agent.baseline.commit)
    exit_code, output = await agent.attempt("git add c; git commit -qm Leak; git push origin HEAD:leak")
    assert exit_code and "holds a secret" in output
    assert git(origin.path, "count-objects") == objects
    assert kinds(await agent.step("rm c")) == {"a": "changed"}


async def test_a_secret_that_the_user_committed_blocks_no_edit(repo, start):
    commit_files(repo, {"a": base64.b64encode(SECRET.encode()) + b"\n"})
    agent = await start(repo, secrets={"KEY": SECRET})
    assert kinds(await agent.step("echo 2 >>a; git commit -qam Edit; git push -q origin HEAD:x")) == {"a": "changed"}


async def test_submodules_and_lfs_are_named(repo, tmp_path, start):
    library = make_repo(tmp_path / "library", {"x": "1"})
    git(repo, "-c", "protocol.file.allow=always", "submodule", "add", str(library), "lib")
    commit_files(repo, {".gitattributes": "*.bin filter=lfs -text\n", "model.bin": "a pointer"})
    agent = await start(repo)
    assert [notice.rpartition(": ")[2] for notice in agent.baseline.notices] == ["model.bin.", "lib."]
    checkpoint = await agent.step("echo 2 >lib/x; echo 2 >model.bin")
    assert (checkpoint.changes, checkpoint.left_out) == ([], {"lib": "in a submodule", "model.bin": "kept in Git LFS"})


async def test_a_committed_giant_is_neither_checked_out_nor_deleted(repo, start, monkeypatch):
    monkeypatch.setattr(baseline, "LARGEST_FILE", 1_000_000)
    commit_files(repo, {"big [1].dat": bytes(1_000_001)})
    agent = await start(repo)
    assert agent.baseline.notices == ["Not taken in (larger than 1 MB): big [1].dat."]
    assert await agent.sh("echo *; git status --short") == "a src"
    assert kinds(await agent.step("echo 2 >a")) == {"a": "changed"}


async def test_odd_names_and_line_endings(repo, origin, start):
    commit_files(repo, {os.fsdecode(b"bad\xff"): "1\n", "dos.txt": "1\r\n"})
    write_files(repo, {".gitattributes": "*.txt text\n"})
    git(repo, "add", ".gitattributes")
    os.utime(repo / "dos.txt", (1, 1))
    git(repo, "update-index", "--assume-unchanged", "dos.txt")
    agent = await start(repo)
    checkpoint = await agent.step("echo 2 >$'bad\\xff'; touch -- $'two\\nlines' '-é *' dos.txt")
    assert kinds(checkpoint) == {"-é *": "added", "bad\\xff": "changed", "two\nlines": "added"}
    assert await origin.read(agent.head, ["bad\\xff"]) == {"bad\\xff": b"2\n"}
    assert b"+2" in await origin.diff(agent.baseline.commit, agent.head, ["bad\\xff"])


async def test_many_files_and_one_call_when_nothing_changed(tmp_path, box, start, monkeypatch):
    agent = await start(make_repo(tmp_path / "big", {f"d{n % 50}/f{n}": str(n) for n in range(2000)}))
    assert kinds(await agent.step("echo >>d7/f7")) == {"d7/f7": "changed"}
    await agent.workspace.restore(agent.head)
    calls, call = [], box.call
    monkeypatch.setattr(box, "call", lambda *args, **options: calls.append(args) or call(*args, **options))
    assert (await agent.workspace.checkpoint(agent.head, "Nothing")).commit == agent.head
    await agent.workspace.restore(agent.head)
    assert len(calls) == 2


async def test_mix(repo, origin, start):
    agent = await start(repo)
    await agent.step("echo 2 >a; echo 2 >src/b; touch src/new")
    await agent.workspace.restore(await origin.mix(agent.head, agent.baseline.commit, ["src/b", "src/new"]))
    assert await agent.sh("cat a src/b; ls src") == "2\n1\nb"


@pytest.mark.parametrize("head_moves_back", [False, True])
async def test_the_sandbox_gets_the_history_of_head_and_nothing_else(repo, take, start, head_moves_back):
    first = git(repo, "rev-parse", "HEAD")
    git(repo, "commit", "-q", "--allow-empty", "-m", "Second")
    if head_moves_back:
        await take(repo)
    git(repo, "branch", "private", git(repo, "commit-tree", "-p", "HEAD", "-m", "Private", "HEAD^{tree}"))
    git(repo, "reset", "-q", first if head_moves_back else "HEAD")
    (repo / "a").write_text("uncommitted\n")

    async with sandbox() as new:
        agent = await start(repo, inside=new)
        objects = await agent.sh("git fsck >/dev/null; git cat-file --batch-all-objects --batch-check")
        history = await agent.sh("git rev-list HEAD")

    assert {row.split()[0] for row in objects.splitlines() if " commit " in row} == set(history.split())
    assert history.split() == [agent.baseline.commit, *git(repo, "rev-list", "HEAD").split()]
