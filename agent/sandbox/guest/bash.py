"""One bash process for one command. It starts first and gets its command later, so it can be started ahead of time."""

from __future__ import annotations

import asyncio
import os
import shutil
import subprocess
from contextlib import suppress
from typing import Callable

from .pipes import Drain, Feed
from .processes import Children

REPORT_FD = 219  # far from those that scripts pick
AFTER_THE_REPLY = 0.001

# One line, so that bash's messages number the command's lines from 1. The command comes through a pipe: as an
# argument it could not be long, and `pkill -f` would find its own pattern there. The report is made after the
# command as well as by the trap, since the command may set a trap of its own.
WRAPPER = r"""
unset __longleash; exec {report_fd}>&{report} {report}>&-;
echo 1000 2>/dev/null >/proc/self/oom_score_adj;
__longleash_report() {{
    set +eux; __longleash_report() {{ :; }};
    {{ builtin printf '%s\0' "$PWD"; builtin declare -px; builtin printf '\0'; }} >&{report_fd};
}};
IFS= read -rd '' -u {feed} __longleash_restore && IFS= read -rd '' -u {feed} __longleash_command || exit;
exec {feed}<&-; eval "$__longleash_restore";
trap '{{ __longleash_report; }} 2>/dev/null' EXIT;
eval "$__longleash_command";
{{ __longleash_status=$?; __longleash_report; }} 2>/dev/null; builtin exit "$__longleash_status"
""".replace("\n", " ")


class Bash:
    def __init__(self, children: Children, env: dict[str, str], folder: str) -> None:
        self.env = env
        self._early_output, self._report = bytearray(), bytearray()
        self._feed, self._output, self._reports = Feed(), Drain(self._early_output.extend), Drain(self._report.extend)
        feed, report = self._feed.theirs, self._reports.theirs
        report_fd = max(feed, report) + 1 if REPORT_FD in (feed, report) else REPORT_FD
        try:
            self.process = children.start(
                ["bash", "-c", 'eval "$__longleash"'],  # short, since the model reads it in `ps`
                executable=shutil.which("bash"),
                cwd=folder,
                env={**env, "__longleash": WRAPPER.format(feed=feed, report=report, report_fd=report_fd)},
                stdin=subprocess.DEVNULL,
                stdout=self._output.theirs,
                stderr=self._output.theirs,
                pass_fds=(feed, report),
            )
        except Exception:
            self._feed.close()
            raise
        finally:
            for pipe in (self._feed, self._output, self._reports):
                pipe.hand_over()

    async def begin(self, restore: str, command: str, sink: Callable[[bytes], object]) -> None:
        """Runs `restore` and then `command`. If they do not arrive whole, bash runs neither."""
        sink(bytes(self._early_output))
        self._output.redirect(sink)
        try:
            await self._feed.write(os.fsencode(f"{restore}\0{command}\0"))
        finally:
            self._feed.close()

    def finish(self) -> bytes:
        """Once the process has ended: takes the rest of its output, and returns its report on the shell's state."""
        self._output.catch_up()
        self._reports.catch_up()
        self._reports.close()
        return bytes(self._report)

    def dismiss(self) -> None:
        self._feed.close()


class BashPool:
    """Starting bash is most of what a short command costs, so the next one starts while the model thinks."""

    def __init__(self, children: Children) -> None:
        self._children = children
        self._spare: Bash | None = None

    def take(self, env: dict[str, str], folder: str) -> Bash:
        spare, self._spare = self._spare, None
        if spare and spare.env == env and spare.process.exit_code is None:
            return spare
        if spare:
            spare.dismiss()
        return Bash(self._children, env, folder)

    def prepare(self, env: dict[str, str]) -> None:
        # A BASH_ENV script may depend on the folder, and on files that change meanwhile.
        if "BASH_ENV" not in env:
            asyncio.get_running_loop().call_later(AFTER_THE_REPLY, self._start_spare, env)

    def _start_spare(self, env: dict[str, str]) -> None:
        with suppress(OSError):
            self._spare = self._spare or Bash(self._children, env, "/")
