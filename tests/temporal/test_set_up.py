"""What a worker keeps to itself, and what a user is told when a part is missing."""

import asyncio
import os
import signal
import subprocess
import sys

import pytest

from agent import api
from agent.config import Settings
from agent.errors import InputError
from agent.events import RunStarted
from agent.records import Environment
from agent.runner.groundwork import survey
from agent.runner.state import RunState
from agent.store import RunLog, open_store
from agent.workflow.temporal import dispatch, fleet
from agent.workflow.temporal.depot import Depots
from agent.workflow.temporal.policy import NO_BUILD, WorkersBench, ground_for, settings_for
from agent.workspace import Origin, UserRepo
from tests.support.repos import git
from tests.support.runs import cli, only_run, until
from tests.support.wires import Chat
from tests.support.workflows import obedient
from tests.temporal.server import free_port

pytestmark = pytest.mark.xdist_group("temporal")


async def test_a_coordinator_widens_nothing_and_no_secret_reaches_the_remote(cluster, monkeypatch):
    with Chat(obedient) as private:
        host = f"127.0.0.1:{private.server_port}"
        secrets = {"OWN": "the-workers-own", "OTHER": "not-for-children", "SETUP": "for-own-setup"}
        cluster.worker(obedient, "--secret", "OWN", "--setup-secret", "SETUP", env=secrets)
        monkeypatch.setenv("OTHER", "the-coordinators")
        probe = f'echo "[$OWN|$OTHER|$(cat ~/seen)]"; curl -s --noproxy "" -d x http://{host}/ >/dev/null; true'
        result = await cluster.run(
            f"log((await lite({'$ ' + probe!r}))['summary'])",
            network="public",
            allow_hosts=[host],
            secrets=["OTHER"],
            setup=['echo "setup${SETUP:+ with the secret}" > ~/seen'],
        )

    assert "[[secret:OWN]||setup]" in result.log[0]
    assert (api.state_of(f"{result.run_id}-1").refused, private.requests) == ({host}, [])
    everything = git(cluster.remote, "cat-file", "--batch-all-objects", "--batch")
    assert "[secret:OWN]" in everything
    assert not any(value in everything for value in [*secrets.values(), "the-coordinators"])


@pytest.mark.parametrize(("own", "mode"), [({}, "granted"), ({"setup": ["true"]}, "public")])
def test_only_a_workers_own_setup_gets_the_public_network(own, mode):
    state = RunState("child", [RunStarted(ticket="x", repo="/", origin="origin.git")])
    state.settings = settings_for(Settings(**own), {"network": "public", "setup": ["true"], "allow_hosts": ["a.test"]})

    with RunLog(open_store(), "child") as log:
        policy = WorkersBench(log, state, print).traffic.new_network().for_setup().policy

    assert (policy.mode, policy.grants) == (mode, frozenset())


async def test_a_worker_builds_no_dockerfile_and_its_own_image_and_setup_win(repo, tmp_path):
    place, origin = await UserRepo.open(repo), Origin(tmp_path / "origin.git")
    ground = await survey(place, origin, await origin.take_baseline(place), Settings())
    ground.environment = Environment(source="devcontainer.json", dockerfile="FROM scratch", setup=["theirs"])

    plain = (await ground_for(Settings(sandbox="docker"), ground)).environment
    own = (await ground_for(Settings(sandbox="docker", image="own", setup=["ours"]), ground)).environment

    assert (plain.dockerfile, plain.setup, plain.notices) == (None, ["theirs"], [NO_BUILD])
    assert (own.dockerfile, own.image, own.setup) == (None, "own", ["ours"])


async def test_no_worker_is_named_and_one_that_shares_the_coordinators_home_may_come(cluster, agent_home, monkeypatch):
    monkeypatch.setenv("TEMPORAL_NAMESPACE", "other")
    running = asyncio.create_task(cluster.run('await lite("a")'))
    notices = await until(lambda: open_store().runs() and api.state_of(only_run()).notices)
    assert "No worker serves" in notices[0] and "'other'" in notices[0] and cluster.address in notices[0]

    worker = cluster.worker(home=agent_home)
    result = await running
    assert (result.status, worker.asked) == ("done", ["a"])

    worker.process.signal(signal.SIGTERM).wait()
    monkeypatch.setenv("AGENT_HOME", str(worker.home))
    folder = worker.home / "runs" / result.run_id
    await Depots().sweep()
    assert folder.exists()
    os.utime(folder, (0, 0))
    await Depots().sweep()
    assert not folder.exists()


async def test_a_worker_of_another_version_is_named(cluster, monkeypatch):
    cluster.worker()
    monkeypatch.setattr(dispatch, "VERSION", "0.0.1")
    result = await cluster.run('await lite("a")')
    assert (result.status, cluster.asked) == ("stopped", [])
    assert f"(Longleash {fleet.VERSION}): The coordinator is Longleash 0.0.1" in result.summary

    monkeypatch.setattr(fleet, "VERSION", "0.0.1")
    with pytest.raises(InputError, match=r"This is Longleash 0\.0\.1, and the worker \d+@"):
        await cluster.run('await lite("a")')


async def test_a_server_or_remote_that_cannot_be_used_is_named_before_anything_is_kept(cluster, tmp_path, monkeypatch):
    nowhere = f"127.0.0.1:{free_port()}"
    for options, words in [
        ({"temporal": nowhere}, f"Temporal server at {nowhere}"),
        ({"remote": str(tmp_path / "missing.git")}, "git remote .*missing.git"),
        ({"remote": None}, "go together"),
    ]:
        with pytest.raises(InputError, match=words):
            await cluster.run('await lite("a")', **options)
    worker = cli("worker", "--temporal", nowhere, *cluster.coordinator.flags)
    assert (worker.code, f"Temporal server at {nowhere}" in worker.err) == (2, True)
    monkeypatch.setenv("TEMPORAL_NAMESPACE", "missing")
    with pytest.raises(InputError, match="missing"):
        await cluster.run('await lite("a")')
    monkeypatch.delenv("TEMPORAL_NAMESPACE")
    monkeypatch.setenv("TEMPORAL_API_KEY", "the-key-of-the-server")  # which turns on TLS, and this server has none
    with pytest.raises(InputError, match="Temporal server") as refused:
        await cluster.run('await lite("a")')
    assert "the-key" not in str(refused.value)

    assert (open_store().runs(), cluster.refs) == ([], [])


@pytest.mark.parametrize("url", ["http://me:{}@{}/r", "https://{}@{}/r", "ssh://me:{}@{}/r", "http://{1}/r?key={0}"])
def test_a_token_in_the_remote_is_neither_stored_nor_shown(cluster, agent_home, url):
    refused = cluster.start("pass", "--remote", url.format("t0ken-value", f"127.0.0.1:{free_port()}")).wait()

    assert (refused.code, "credential helper" in refused.err) == (2, True)
    assert "t0ken-value" not in refused.out + refused.err
    assert not any(b"t0ken-value" in path.read_bytes() for path in agent_home.rglob("*") if path.is_file())


def test_one_machine_and_agent_clean_need_no_temporalio():
    code = (
        "import sys, agent.cli, agent.workflow.loop, agent.workflow.temporal.remote; print('temporalio' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
