import asyncio
import json
import subprocess

import pytest

from agent.errors import InputError
from agent.runner.provision import cached_setups, remove_cached_setups
from agent.runner.provision.inspection import Watcher
from agent.sandbox import discard_sandbox, image_id, kept_sandboxes
from agent.sandbox.builds import tag_for
from agent.sandbox.images import default_dockerfile
from agent.sandbox.network.policy import judge_address
from tests.network import servers
from tests.support.repos import commit_files, make_repo
from tests.support.sandboxes import BACKENDS, unique_name

NAME = "site.example.test"
TOKEN = "made-up-registry-token"


@pytest.fixture
def repo(tmp_path):
    files = {
        "install.sh": "cp -r deps ~; cat ~/deps/* >~/installed; echo made >generated",
        "deps/a": "1",
        "app.py": "private = 1",
    }
    return make_repo(tmp_path / "repo", files)


@pytest.fixture
def index():
    with servers.serving(servers.python_index("tiny", "pytest")) as index:
        index.url = f"http://{NAME}:{index.port}"
        index.variables = {"PIP_INDEX_URL": f"{index.url}/simple", "PIP_TRUSTED_HOST": NAME, "PIP_RETRIES": "0"}
        index.variables |= {"PIP_DISABLE_PIP_VERSION_CHECK": "1"}
        yield index


@pytest.mark.parametrize("backend", BACKENDS)
async def test_setup_runs_once_for_a_disk_and_never_on_the_models_files(start, repo, backend):
    flags = {"sandbox": backend, "setup": ["echo ran >>~/count; echo made >generated; echo patched >>app.py"]}
    first = await start(repo, **flags)
    assert (first.fresh, first.progress[0]) == (True, "started")
    assert first.notices == ["Setup changed the tracked app.py; that was undone."]
    assert (await first.workspace.checkpoint(first.commit, "Nothing")).changes == []
    await first.sh("echo work >>app.py")
    await first.sandbox.close()

    again = await start(repo, first.name, **flags)
    assert (again.fresh, await again.sh("cat ~/count generated app.py")) == (False, "ran\nmade\nprivate = 1work")
    await again.sandbox.close()

    other = await start(repo, first.name, sandbox=backend, setup=["cp app.py ~/seen"])
    assert (other.fresh, await other.sh("cat ~/seen")) == (True, "private = 1")


async def test_a_cached_setup_follows_the_files_that_it_read(start, repo):
    async def installed():
        place = await start(repo, setup=["sh install.sh"])
        assert await place.sh("cat generated; git diff HEAD; git rev-parse HEAD") == f"made\n{place.commit}"
        assert (await place.workspace.checkpoint(place.commit, "Nothing")).changes == []
        return place.ran_setup, await place.sh("cat ~/installed app.py")

    assert await installed() == (True, "1private = 1")
    commit_files(repo, {"app.py": "private = 2"})
    assert await installed() == (False, "1private = 2")
    (repo / "deps/a").write_text("2")
    assert await installed() == (True, "2private = 2")
    commit_files(repo, {"deps/b": "3"})
    assert await installed() == (True, "23private = 2")


@pytest.mark.parametrize(
    ("setup", "expected"),
    [("git log -1 --format=%s", "Second"), ("stat -c %s app.py", "1")],
    ids=["asks git", "asks for a size"],
)
async def test_a_setup_whose_reads_are_not_seen_is_not_served_stale(start, repo, setup, expected):
    await start(repo, setup=[f"{setup} >~/seen"])
    commit_files(repo, {"app.py": "1"}, "Second")
    assert await (await start(repo, setup=[f"{setup} >~/seen"])).sh("cat ~/seen") == expected


async def test_every_file_counts_as_read_if_the_watcher_fails(start, repo):
    sandbox = (await start(repo, sandbox="bubblewrap")).sandbox
    assert await (await Watcher.start(sandbox, ["app.py"])).finish() == []
    assert await (await Watcher.start(sandbox, ["app.py", "gone/a"])).finish() == ["app.py", "gone/a"]
    cut_off = await Watcher.start(sandbox, ["app.py"])
    await cut_off._channel.close()
    assert await cut_off.finish() == ["app.py"]


async def test_a_disk_that_the_model_broke_comes_back_set_up(start, repo):
    broken = await start(repo, setup=["sh install.sh"])
    await broken.sh(f"rm $(realpath {broken.sandbox.python})")
    await broken.sandbox.close()
    again = await start(repo, broken.name, setup=["sh install.sh"])
    assert (again.fresh, await again.sh("cat ~/installed")) == (True, "1")


async def test_children_share_one_setup_whose_image_holds_no_other_file_of_the_repo(start, repo):
    children = await asyncio.gather(*(start(repo, setup=["sh install.sh; date +%N >~/when"]) for _ in range(3)))
    assert sum(child.ran_setup for child in children) == 1
    assert len({await child.sh("cat ~/when") for child in children}) == 1

    [cached] = cached_setups()
    look = "ls -A /workspace; find /workspace /longleash -name objects"
    listing = ["docker", "run", "--rm", "--pull=never", "--network=none", "--entrypoint=sh", cached.image, "-c", look]
    assert subprocess.check_output(listing, text=True).split() == ["deps", "generated", "install.sh"]

    assert await remove_cached_setups() == []
    assert await remove_cached_setups(older_than=0) == []
    for child in children:
        await discard_sandbox(child.name)
    assert await remove_cached_setups(older_than=0) == [cached]
    assert (cached_setups(), await image_id(cached.image)) == ([], None)


async def test_the_public_network_and_its_processes_end_with_setup(start, repo, index, monkeypatch):
    # The test's own server plays a public one.
    monkeypatch.setattr("agent.sandbox.network.policy.judge_address", lambda address: None)
    fetch = f"curl -fsS {index.url}/simple/tiny/"
    place = await start(repo, setup=[f"{fetch}; setsid sleep 600 &"])
    assert len(index.requests) == 1
    assert place.network.drain().contacted == [f"{NAME}:{index.port}"]
    assert "403" in await place.sh(fetch)
    assert await place.sh("pgrep sleep") == ""

    with pytest.raises(InputError, match="needs the network, which is off"):
        await start(repo, setup=[fetch], network="none", allow_hosts=[NAME])
    monkeypatch.setattr("agent.sandbox.network.policy.judge_address", judge_address)
    with pytest.raises(InputError, match=f"refused {NAME}:{index.port}; a private host needs --allow-host"):
        await start(repo, setup=[fetch])
    assert len(index.requests) == 1


@pytest.mark.parametrize("backend", BACKENDS)
async def test_a_setup_secret_serves_setup_alone(start, repo, index, monkeypatch, backend):
    index.token = TOKEN
    for name, value in {"TOKEN": TOKEN, "LATER": "made-up-later", "OPENAI_API_KEY": "made-up-provider-key"}.items():
        monkeypatch.setenv(name, value)
    setup = (
        f'curl -fsSv -H "Authorization: Bearer $TOKEN" {index.url}/simple/tiny/ -o ~/fetched; env >~/env; '
        'printf "me:$TOKEN" | base64 >.auth; chmod 400 .auth; mkdir ~/$TOKEN'
    )
    flags = {"setup": [setup], "setup_secrets": ["TOKEN"], "secrets": ["LATER"], "allow_hosts": [NAME]}
    first = await start(repo, sandbox=backend, **flags)
    assert "Setup wrote its secret into" in first.notices[0]
    assert TOKEN not in str(first.notices + first.progress)

    for place in [first, await start(repo, **flags)] if backend == "docker" else [first]:
        assert place.ran_setup == (place is first)
        seen = await place.sh(
            f"env; ls ~; base64 -d .auth | tr -cd '[:print:]'; grep -rIh . ~ {place.sandbox.state_dir}"
        )
        assert "tiny-1.0" in seen
        assert TOKEN not in seen
        assert "made-up-provider-key" not in seen
        assert await place.sh("echo $LATER; grep -c LATER ~/env") == "made-up-later\n0"


async def test_a_failed_setup_is_explained_masked_and_leaves_nothing(start, repo, monkeypatch):
    monkeypatch.setenv("TOKEN", TOKEN)
    with pytest.raises(InputError, match=r"(?s)exit 7` exited with 7.*no \[secret:TOKEN\]"):
        await start(repo, setup=["echo no $TOKEN; exit 7"], setup_secrets=["TOKEN"])
    assert (await kept_sandboxes(), cached_setups()) == ([], [])


async def test_after_a_proposed_setup_plain_python_and_pytest_see_the_dependencies(start, tmp_path, index):
    repo = make_repo(tmp_path / "repo", {"requirements.txt": "tiny", "check.py": "import tiny; print(tiny.ANSWER)"})
    for expected in (True, False):
        place = await start(repo, variables=index.variables, allow_hosts=[NAME])
        assert (place.ran_setup, place.notices) == (expected, [])
        assert (await place.sandbox.run("python check.py && pytest check.py && command -v wait-job")).exit_code == 0
        commit_files(repo, {"check.py": "import tiny"})


async def test_a_failed_proposal_is_a_notice_and_hides_none_of_the_images_tools(start, tmp_path, index):
    retrying = index.variables | {"PIP_INDEX_URL": f"https://{NAME}:{index.port}/simple", "PIP_RETRIES": "1"}
    place = await start(make_repo(tmp_path / "repo", {"requirements.txt": "tiny"}), variables=retrying)
    assert "dependencies may be missing. Setup was refused" in place.notices[0]
    assert ("ERROR" in place.notices[0], "Retrying" in place.notices[0]) == (True, False)
    assert (await place.sh("python -m pytest --version")).startswith("pytest")
    assert (cached_setups(), place.network.drain().grantable) == ([], [])


async def test_services_are_ready_at_every_start(start, repo):
    services = {
        "web": {"command": "sh -e install.sh && exec python3 -m http.server 8123", "ready": "curl -fs localhost:8123"},
        "daemon": {"command": "(sleep 0.2; touch /dev/shm/up) &", "ready": "test -e /dev/shm/up"},
    }
    name = unique_name()
    for then in ("true", "echo 'echo broken; exit 4' >install.sh"):
        place = await start(repo, name, services=services)
        assert await place.sh(f"curl -s localhost:8123/deps/a; ls /dev/shm; {then}") == "1up"
        await place.sandbox.close()
    assert (await start(repo, name, services=services)).notices == ["The service web exited with 4: broken"]


async def test_a_service_that_never_gets_ready_stops_a_new_run(start, repo):
    services = {"db": {"command": "sleep 600", "ready": "echo not yet; false", "timeout": 0.2}}
    with pytest.raises(InputError, match=r"db was not ready after 0.2 s.*not yet"):
        await start(repo, services=services, sandbox="bubblewrap")


async def test_a_devcontainer_is_built_from_tracked_files_and_offline_if_the_run_is(start, repo, index):
    await start(repo)  # Builds the default image, if need be.
    dockerfile = f"FROM {tag_for(default_dockerfile())}\nARG WHO\nCOPY . /seen/$WHO\nRUN ls /sys/class/net >/seen/net"
    config = {
        "build": {"dockerfile": "Dockerfile", "context": "../deps", "args": {"WHO": unique_name()}},
        "containerEnv": {"PATH": "/seen:${containerEnv:PATH}", "HERE": "${containerWorkspaceFolder}"},
    }
    commit_files(repo, {".devcontainer/devcontainer.json": json.dumps(config), ".devcontainer/Dockerfile": dockerfile})
    (repo / "deps/.env").write_text("untracked")
    place = await start(repo, network="none")
    image = subprocess.check_output(["docker", "ps", f"--filter=name={place.name}", "--format={{.Image}}"], text=True)
    try:
        assert await place.sh("ls -A /seen/test-*; echo $HERE ${PATH%%:*}; grep -c '^e' /seen/net") == (
            "a\n/workspace /seen\n0"
        )
    finally:
        await place.sandbox.discard()
        subprocess.run(["docker", "rmi", image.strip()], check=True, capture_output=True)
