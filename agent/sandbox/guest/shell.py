"""A shell's folder and exported variables, carried from one bash process to the next."""

from __future__ import annotations

import os
import re
import shlex
from typing import Any, NamedTuple

REPORT_FD = 219
SHORTEST_SECRET = 6
BASH_OWN = {"_", "PWD", "SHLVL", "SHELLOPTS", "BASHOPTS"}
NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")

# One line, so that bash's messages number the command's lines from 1. The command comes through a pipe: as an
# argument it could not be long, and `pkill -f` would find its own pattern there. The report is made after the
# command as well as by the trap, since the command may set a trap of its own.
WRAPPER = (
    "exec {report_fd}>&{report} {report}>&-; "
    "__longleash_report() {{ set +eux; __longleash_report() {{ :; }}; local IFS=$'\\n' __longleash_name; "
    "{{ builtin printf '%s\\0' \"$PWD\"; for __longleash_name in $(builtin compgen -e); do "
    'builtin printf \'%s=%s\\0\' "$__longleash_name" "${{!__longleash_name}}"; done; '
    "builtin printf '\\0'; }} >&{report_fd}; }}; "
    "IFS= read -rd '' -u {feed} __longleash_restore; IFS= read -rd '' -u {feed} __longleash_command; exec {feed}<&-; "
    "eval \"$__longleash_restore\"; trap '{{ __longleash_report; }} 2>/dev/null' EXIT; "
    'eval "$__longleash_command"; '
    '{{ __longleash_status=$?; __longleash_report; }} 2>/dev/null; builtin exit "$__longleash_status"'
)


def wrapper(feed: int, report: int) -> str:
    return WRAPPER.format(feed=feed, report=report, report_fd=REPORT_FD + (REPORT_FD in (feed, report)) * 2)


class ShellState(NamedTuple):
    """`changes` is how the exported variables differ from those the shell was given; None stands for unset.

    Where a value holds one of the host's variables, which may be secret, it is kept as NUL, the name, NUL.
    """

    folder: str
    changes: dict[str, Any]

    def script(self, variables: dict[str, str], overridden: dict[str, str]) -> str:
        """Run after BASH_ENV, so that what the model exported outranks what the image does."""
        lines = [f"cd -- {shlex.quote(self.folder)}"]
        for name, value in self.changes.items():
            if value is None and name not in overridden:
                lines.append(f"unset {name}")
            elif name not in overridden:
                filled = re.sub("\0(.*?)\0", lambda match: variables.get(match[1], ""), value)
                lines.append(f"export {name}={shlex.quote(filled)}")
        return "\n".join(lines)

    def after(
        self, report: bytes, given: dict[str, str], variables: dict[str, str], overridden: dict[str, str]
    ) -> ShellState:
        """A shell that was killed or replaced by `exec` reports nothing, and changes nothing."""
        if not report.endswith(b"\0\0"):
            return self
        folder, *pairs = os.fsdecode(report[:-2]).split("\0")
        exported = {name: value for name, _, value in (pair.partition("=") for pair in pairs)}
        changes = {name: value for name, value in self.changes.items() if name in overridden}
        for name in {*exported, *given} - BASH_OWN - set(overridden):
            if exported.get(name) != given.get(name) and NAME.fullmatch(name) and not name.startswith("__longleash"):
                changes[name] = by_reference(exported[name], variables) if name in exported else None
        return ShellState(folder or self.folder, changes)


def by_reference(text: str, variables: dict[str, str]) -> str:
    names = {value: name for name, value in variables.items() if len(value) >= SHORTEST_SECRET and value in text}
    if not names:
        return text
    values = "|".join(re.escape(value) for value in sorted(names, key=len, reverse=True))
    return re.sub(values, lambda match: f"\0{names[match[0]]}\0", text)
