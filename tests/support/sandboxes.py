"""Real sandboxes for tests."""

import os
import tempfile
import uuid
from contextlib import ExitStack, asynccontextmanager
from unittest.mock import patch

from agent.masking import Masker
from agent.sandbox import SandboxSpec, observe_output, open_sandbox

BACKENDS = ("docker", "bubblewrap", "none")
CONFINED = ("docker", "bubblewrap")


def unique_name():
    return f"test-{uuid.uuid4().hex[:12]}"


@asynccontextmanager
async def sandbox(backend="docker", **spec):
    """Opens a sandbox and discards it afterwards. It may be shared by tests that each have their own AGENT_HOME."""
    with ExitStack() as cleanup:
        # A fixture that outlives one test starts before any AGENT_HOME is set, and must stay out of the user's.
        home = os.environ.get("AGENT_HOME") or cleanup.enter_context(tempfile.TemporaryDirectory())
        with patch.dict(os.environ, AGENT_HOME=home):
            opened = await open_sandbox(SandboxSpec(**{"name": unique_name(), "backend": backend, **spec}), print)
        try:
            yield opened
        finally:
            await opened.discard()


async def text_of(box, command, **options):
    """What a command prints, as a model would see it."""
    return observe_output((await box.run(command, **options)).output, Masker({}))
