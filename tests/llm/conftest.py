from contextlib import ExitStack

import pytest

from agent.llm import pacing


@pytest.fixture(autouse=True)
def quick_backoff(monkeypatch):
    monkeypatch.setattr(pacing, "FIRST_WAIT", 0.002)
    monkeypatch.setattr(pacing, "_paused_until", {})


@pytest.fixture
def serve():
    with ExitStack() as servers:
        yield lambda wire, policy, **options: servers.enter_context(wire(policy, **options))
