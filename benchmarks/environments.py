"""Python environments apart from Longleash's own, made on first use."""

import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from benchmarks.scratch import Failed

ENVIRONMENTS = Path(__file__).parent / ".peers"


def python_with(name: str, packages: Sequence[str], interpreter: str = sys.executable) -> Path:
    folder = ENVIRONMENTS / name
    python, marker = folder / "bin/python", folder / "installed.txt"
    if not marker.exists() or marker.read_text().split() != list(packages):
        print(f"Installing {' '.join(packages)} into {folder}", file=sys.stderr)
        _uv("venv", "--clear", "--python", interpreter, folder)
        _uv("pip", "install", "--compile-bytecode", "--python", python, *packages)
        marker.write_text("\n".join(packages))
    return python


def _uv(*arguments: str | Path) -> None:
    if not (uv := shutil.which("uv", path=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")):
        raise Failed("uv is missing. Run `pip install -e '.[benchmarks]'`.")
    subprocess.run([uv, "--quiet", *arguments], check=True)
