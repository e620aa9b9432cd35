"""Grants that the user chose to keep for a repo. They live under AGENT_HOME, where no repo can write its own."""

import hashlib
import os
from collections.abc import Iterable
from pathlib import Path

from agent.config import home
from agent.errors import InputError
from agent.files import read_text
from agent.sandbox.network.hosts import check_host


def hosts_file(repo: Path) -> Path:
    repo = repo.resolve()
    return home() / "hosts" / f"{repo.name[:40]}-{hashlib.sha256(os.fsencode(repo)).hexdigest()[:16]}.txt"


def remembered_hosts(repo: Path) -> list[str]:
    path = hosts_file(repo)
    if not path.exists():
        return []
    lines = (line.partition("#")[0].strip() for line in read_text(path).splitlines())
    try:
        return list(dict.fromkeys(check_host(line) for line in lines if line))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def remember_hosts(repo: Path, hosts: Iterable[str]) -> None:
    known = remembered_hosts(repo)
    if new := [host for host in dict.fromkeys(map(check_host, hosts)) if host not in known]:
        path = hosts_file(repo)
        path.parent.mkdir(parents=True, exist_ok=True)
        unended = path.exists() and not read_text(path).endswith("\n")
        # Appending keeps the user's comments, and what another run adds at the same moment.
        with path.open("a", encoding="utf-8") as file:
            file.write("\n" * unended + "".join(f"{host}\n" for host in new))
