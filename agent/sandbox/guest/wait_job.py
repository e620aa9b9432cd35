"""The `wait-job ID` command: blocks until a background job ends, prints its output and exits with its code."""

from __future__ import annotations

import fcntl
import shutil
import sys
from pathlib import Path


def main(logs: str, *arguments: str) -> int | str:
    if len(arguments) != 1 or not arguments[0].isdigit():
        return "usage: wait-job ID"
    log = Path(logs, f"{arguments[0]}.log")
    if not (log.exists() and log.with_suffix(".job").exists()):
        return f"wait-job: there is no job {arguments[0]}"
    with log.open("rb") as output:
        fcntl.flock(output, fcntl.LOCK_SH)
        shutil.copyfileobj(output, sys.stdout.buffer)
    sys.stdout.flush()
    exit_code = log.with_suffix(".job").read_text()
    return int(exit_code) if exit_code else f"wait-job: job {arguments[0]} died when the sandbox restarted"


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
