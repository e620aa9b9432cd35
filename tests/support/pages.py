"""The local page for tests: `agent ui` as a process, and runs whose model is scripted."""

import json
import os
import signal
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass


@dataclass
class Ui:
    url: str
    """As printed, with its token."""

    @property
    def base(self):
        return self.url.partition("/?")[0]

    @property
    def origin(self):
        return self.base.rpartition("/")[0]


@contextmanager
def serving_page(home):
    command = [sys.executable, "-P", "-m", "agent", "ui"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    env = os.environ | {"AGENT_HOME": str(home)}
    with subprocess.Popen(command, cwd=home, env=env, start_new_session=True, **pipes) as process:
        try:
            yield Ui(process.stdout.readline().strip())
        finally:
            os.killpg(process.pid, signal.SIGINT)  # As Ctrl-C does.
            _, errors = process.communicate(timeout=30)
    assert (process.returncode, "Traceback" in errors) == (130, False), errors


def reply(tool, **arguments):
    return {"tool": tool, "arguments": arguments}


def scripted(folder, *, planner=(), executor=()):
    """The name of a model that gives these replies."""
    path = folder / "script.json"
    path.write_text(json.dumps({"planner": planner, "executor": executor}))
    return f"script:{path}"
