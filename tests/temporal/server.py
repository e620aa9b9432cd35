"""Temporal's development server, on loopback. The benchmark starts it too."""

import os
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

INSTALLED = Path(__file__).parents[2] / ".tools/temporal/bin/temporal"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def dev_server(*flags):
    """Gives its address, once it is ready."""
    program, port = shutil.which("temporal") or str(INSTALLED), free_port()
    assert os.path.exists(program), "Temporal's CLI is missing. Run scripts/setup.d/temporal.sh."
    env = {name: value for name, value in os.environ.items() if not name.startswith("TEMPORAL_")}
    how = {"env": env | {"TEMPORAL_VERSION_CHECK_DISABLED": "1"}, "stdout": subprocess.DEVNULL}
    command = [program, "server", "start-dev", "--headless", "--ip", "127.0.0.1", "--port", str(port), *flags]
    ready = [program, "task-queue", "describe", "--task-queue", "any", "--address", f"127.0.0.1:{port}"]
    with subprocess.Popen([*command, "--log-level", "never"], **how) as server:
        try:
            deadline = time.monotonic() + 60
            while subprocess.run(ready, stderr=subprocess.DEVNULL, check=False, **how).returncode:
                assert server.poll() is None and time.monotonic() < deadline, "Temporal's server did not start"
                time.sleep(0.2)
            yield f"127.0.0.1:{port}"
        finally:
            server.kill()
