"""How the guest program gets into a sandbox: a small command line, and its source as the first line of the stream."""

import json
from functools import cache
from importlib.resources import files

from agent.errors import SandboxError

GUEST = files("agent.sandbox.guest")
# The system's Python comes first: it starts quickest, and the model's `pip install` cannot break it.
PYTHONS = "/usr/bin/python3 python3 python /opt/conda/bin/python /opt/miniconda3/bin/python " + " ".join(
    f"python3.{minor}" for minor in range(15, 7, -1)
)
LAUNCHER = """
export LONGLEASH_BOOTSTRAP="$1"; shift
for name in {pythons}; do command -v "$name" >/dev/null && set -- "$@" "$name"; done
for name in bash git; do command -v "$name" >/dev/null || missing="$missing $name"; done
[ $# -gt 0 ] || missing="$missing python3"
[ -z "$missing" ] || {{ echo "missing:$missing" >&2; exit 1; }}
python=$1; shift
exec "$python" -ESc "$LONGLEASH_BOOTSTRAP" "$@"
"""


class GuestFailed(SandboxError):
    """The guest ended before it said a word."""

    @property
    def missing(self) -> list[str]:
        """The programs that it could not do without."""
        return str(self).partition("missing:")[2].split()


def guest_command(*pythons: str, first: str = "") -> list[str]:
    """`pythons` are tried before those that the sandbox may have. `first` is shell code to run before the guest."""
    bootstrap = (GUEST / "bootstrap.py").read_text(encoding="utf-8")
    return ["/bin/sh", "-c", first + LAUNCHER.format(pythons=PYTHONS), "longleash", bootstrap, *pythons]


@cache
def guest_source() -> bytes:
    sources = {
        f"guest.{file.name.removesuffix('.py')}".removesuffix(".__init__"): file.read_text(encoding="utf-8")
        for file in GUEST.iterdir()
        if file.name.endswith(".py") and file.name != "bootstrap.py"
    }
    return json.dumps(sources).encode() + b"\n"
