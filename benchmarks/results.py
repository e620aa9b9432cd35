"""Figures as JSON files, so that sections can be run apart and Longleash can be rerun against the peers' bills."""

import json
import os
import platform
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

FOLDER = Path(__file__).parent / "results"


@dataclass(frozen=True)
class Results:
    folder: Path = FOLDER

    def load(self, name: str) -> dict[str, Any]:
        path = self.folder / f"{name}.json"
        return json.loads(path.read_text()) if path.exists() else {}

    def save(self, name: str, key: str, figures: dict[str, Any]) -> None:
        stamp = {"date": time.strftime("%Y-%m-%d"), "machine": machine(), "load": os.getloadavg()[0]}
        rounded = json.loads(json.dumps(figures | stamp), parse_float=lambda text: round(float(text), 5))
        entries = sorted((self.load(name) | {key: rounded}).items())
        lines = ",\n".join(f"{json.dumps(key)}: {json.dumps(value)}" for key, value in entries)
        self.folder.mkdir(parents=True, exist_ok=True)
        (self.folder / f"{name}.json").write_text(f"{{\n{lines}\n}}\n")


def machine() -> str:
    memory = psutil.virtual_memory().total / 2**30
    system = f"{platform.system()} {platform.machine()}"
    return f"{os.cpu_count()} cores, {memory:.0f} GB, {system}, Python {platform.python_version()}"
