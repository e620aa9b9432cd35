"""A shell's folder and exported variables, carried from one bash process to the next."""

from __future__ import annotations

import os
import re
import shlex
from typing import Any, NamedTuple

SHORTEST_SECRET = 6
BASH_OWN = {"_", "PWD", "SHLVL", "SHELLOPTS", "BASHOPTS"}
NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


class ShellState(NamedTuple):
    """`changes` is how the exported variables differ from those the shell was given; None stands for unset.

    Where a value holds one of the host's variables, which may be secret, it is kept as NUL, the name, NUL.
    """

    folder: str
    changes: dict[str, Any]

    def script(self, variables: dict[str, str], overridden: dict[str, str]) -> str:
        """Run after BASH_ENV, so that what the model exported outranks what the image does."""
        lines = [f"cd -- {shlex.quote(self.folder)} || exit; unset OLDPWD"]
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
