"""The Pythons that this machine has."""

import os
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

ASK = "import sys; print(sys.implementation.name, sys.version_info.releaselevel, *sys.version_info[:2], sys.executable)"


def pythons(least):
    """By version, oldest first: those on the PATH, and those that pyenv, uv, asdf or mise keep."""
    home = Path.home()
    keepers = [
        Path(os.environ.get("PYENV_ROOT") or home / ".pyenv") / "versions",
        Path(os.environ.get("UV_PYTHON_INSTALL_DIR") or home / ".local/share/uv/python"),
        home / ".asdf/installs/python",
        home / ".local/share/mise/installs/python",
    ]
    folders = [Path(sys.base_prefix, "bin"), *(path for keeper in keepers for path in keeper.glob("*/bin"))]
    found = {}
    for path in (path for folder in [*folders, *map(Path, os.get_exec_path())] for path in folder.glob("python3.*")):
        named = re.fullmatch(r"python3\.(\d+)", path.name)
        if named and least <= (3, int(named[1])) not in found:
            with suppress(OSError, ValueError):  # A shim for a version that is not selected prints nothing.
                said = subprocess.run([path, "-c", ASK], capture_output=True, text=True, check=False).stdout
                kind, level, major, minor, program = said.strip().split(maxsplit=4)
                if (kind, level) == ("cpython", "final"):
                    found[int(major), int(minor)] = program
    return dict(sorted(found.items()))
