"""Python environments apart from Longleash's own, made on first use."""

import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from benchmarks.scratch import Failed

ENVIRONMENTS = Path(__file__).parent / ".peers"
PYTHON = "3.12"


def python_with(name: str, packages: Sequence[str]) -> Path:
    folder = ENVIRONMENTS / name
    python, marker = folder / "bin/python", folder / "installed.txt"
    if not marker.exists() or marker.read_text().split() != list(packages):
        print(f"Installing {' '.join(packages)} into {folder}", file=sys.stderr)
        _uv("venv", "--allow-existing", "--python", _find_python(), folder)
        _uv("pip", "install", "--compile-bytecode", "--python", python, *packages)
        marker.write_text("\n".join(packages))
    return python


def _uv(*arguments: str | Path) -> None:
    if not (uv := shutil.which("uv", path=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")):
        raise Failed("uv is missing. Run `pip install -e '.[benchmarks]'`.")
    subprocess.run([uv, "--quiet", *arguments], check=True)


def _find_python() -> str:
    """OpenHands needs 3.12. uv looks on PATH and can download one, but does not see pyenv's inactive versions."""
    versions = Path(os.getenv("PYENV_ROOT", Path.home() / ".pyenv"), "versions")
    return str(max(versions.glob(f"{PYTHON}.*/bin/python"), default=PYTHON))
