"""What comes back from a command."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Output:
    """Raw and unmasked: show it only through `observe`.

    `parts` is the whole output, or else its head, some failure lines and its tail. The file at `path` has it all.
    """

    parts: tuple[bytes, ...] = (b"",)
    size: int = 0
    path: str | None = None


@dataclass(frozen=True)
class CommandResult:
    exit_code: int | None = None  # None for a job, and for a command that timed out or was interrupted
    output: Output = Output()
    timed_out: bool = False
    interrupted: bool = False
    out_of_memory: bool = False
    job: str | None = None
    pid: int | None = None  # of a job, which leads a process group
    seconds: float = 0
    jobs_running: int = 0
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Completed:
    exit_code: int
    stdout: bytes
    stderr: bytes
    timed_out: bool = False
