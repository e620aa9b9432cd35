import gc
import os
import signal
from contextlib import ExitStack

import pytest
from hypothesis import settings

from tests.support.repos import commit_files, make_repo

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=100, database=None)
settings.load_profile("seeded")

# No test may reach a hosted model, whatever keys the developer has exported.
for name in [name for name in os.environ if name.endswith(("_API_KEY", "_API_BASE", "_BASE_URL", "_AUTH_TOKEN"))]:
    del os.environ[name]

# A suite that runs in the background or under nohup ignores these, and so would each program that a test starts.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)

gc.set_threshold(50_000)  # as the command does


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Each worker that uses the shared browser would start one of its own."""
    for item in items:
        if "web" in item.fixturenames:
            item.add_marker(pytest.mark.xdist_group("browser"))


@pytest.fixture(autouse=True)
def agent_home(tmp_path_factory, monkeypatch):
    home = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("AGENT_HOME", str(home))
    return home


@pytest.fixture
def repo(tmp_path):
    return make_repo(tmp_path / "repo", {"README.md": "A small repo.\n"})


@pytest.fixture
async def serve(repo):
    """`serve(policy, files)` starts a stand-in model, and gives what a test needs to run the product against it."""
    from tests.support.runs import discard_leftovers, serving

    def start(policy, files=None, **how):
        if files:
            commit_files(repo, files)
        return stack.enter_context(serving(repo, policy, **how))

    with ExitStack() as stack:
        yield start
        await discard_leftovers()
