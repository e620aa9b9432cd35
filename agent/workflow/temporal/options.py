"""What can be known to be wrong with `--temporal` and `--remote` before either is stored."""

import re
from importlib.util import find_spec
from pathlib import Path

from agent.config import Settings
from agent.errors import InputError

IS_URL = re.compile(r"[^/]+:")


def with_usable_remote(settings: Settings) -> Settings:
    if not settings.temporal and not settings.remote:
        return settings
    if not settings.temporal or not settings.remote:
        raise InputError("--temporal and --remote go together: the server hands out calls, the remote carries code.")
    check_address(settings.temporal)
    if IS_URL.match(settings.remote):
        return settings
    return settings.overridden({"remote": str(Path(settings.remote).expanduser().absolute())})


def check_address(address: str) -> None:
    if "@" in address or "/" in address:
        raise InputError("--temporal takes HOST:PORT. TLS and keys go in Temporal's own settings: docs/temporal.md.")
    if not find_spec("temporalio"):
        raise InputError("--temporal needs an extra. Install it with: pip install 'longleash[temporal]'")
