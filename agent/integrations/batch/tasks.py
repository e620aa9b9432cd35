"""A batch's tasks: the tickets in a folder, or the SWE-bench instances in a file."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, ValidationError

from agent.config import RepoInImage, Text
from agent.errors import InputError, explain
from agent.files import read_text
from agent.runner.ticket import LARGEST_TICKET, clean_ticket

TICKET_SUFFIXES = (".md", ".markdown", ".txt")
LARGEST_DATASET = 500_000_000
TESTBED = "/testbed"
# This is where the images activate their environment.
TESTBED_VARIABLES = {"BASH_ENV": "/root/.bashrc"}


@dataclass(frozen=True)
class Task:
    id: str
    ticket: str
    repo: RepoInImage | None = None


class Instance(BaseModel):
    """All that is read of one. The fix, the hints and the hidden tests get no further than this."""

    instance_id: str = Field(pattern=r"^[\w.-]+$")
    problem_statement: Text
    base_commit: Text | None = None
    image: Text | None = None
    image_name: Text | None = None

    def task(self) -> Task:
        usual = f"swebench/sweb.eval.x86_64.{self.instance_id}:latest".lower().replace("__", "_1776_")
        image = self.image or self.image_name or usual
        repo = RepoInImage(image=image, workdir=TESTBED, commit=self.base_commit, variables=TESTBED_VARIABLES)
        return Task(self.instance_id, clean_ticket(self.problem_statement, self.instance_id), repo)


def read_tasks(source: Path) -> list[Task]:
    tasks = _tickets(source) if source.is_dir() else _instances(source)
    if not tasks:
        raise InputError(f"{source} holds no tasks. Give a folder of .md or .txt tickets, or a file of instances.")
    if twice := [name for name, count in Counter(task.id for task in tasks).items() if count > 1]:
        raise InputError(f"{source} has more than one task named {twice[0]}. Rename or remove one.")
    return tasks


def choose(tasks: Sequence[Task], patterns: Sequence[str]) -> set[str]:
    """The ids that match any of these shell patterns, or with none, all."""
    chosen: set[str] = set()
    for pattern in patterns or ["*"]:
        if not (found := {task.id for task in tasks if task.id == pattern or fnmatchcase(task.id, pattern)}):
            raise InputError(f"No task matches {pattern!r}. Their names are like {tasks[0].id}.")
        chosen |= found
    return chosen


def _tickets(folder: Path) -> list[Task]:
    paths = [path for path in sorted(folder.iterdir()) if path.is_file() and not path.name.startswith(".")]
    return [
        Task(path.stem, clean_ticket(read_text(path, LARGEST_TICKET), str(path)))
        for path in paths
        if path.suffix.lower() in TICKET_SUFFIXES
    ]


def _instances(path: Path) -> list[Task]:
    if path.exists() and path.suffix.lower() not in (".json", ".jsonl"):
        raise InputError(f"{path} is no folder of tickets, and no .json or .jsonl file. Export the instances as JSON.")
    text = read_text(path, LARGEST_DATASET)
    if text.lstrip().startswith("["):
        rows = [(f"{path}, entry {number}", row) for number, row in enumerate(_parsed(text, str(path)), 1)]
    else:
        lines = [(f"{path}, line {number}", line) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
        rows = [(place, _parsed(line, place)) for place, line in lines]
    return [_instance(place, row).task() for place, row in rows]


def _parsed(text: str, place: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{place} is not valid JSON: {error}. Give a list, or one instance a line.") from None


def _instance(place: str, row: Any) -> Instance:
    try:
        return Instance.model_validate(row)
    except ValidationError as error:
        raise InputError(f"{place} is no SWE-bench instance: {explain(error)}.") from None
