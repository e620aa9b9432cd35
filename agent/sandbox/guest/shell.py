"""A shell's folder and exported variables, carried from one bash process to the next."""

from __future__ import annotations

import os
import re
import shlex
from typing import Any, Iterator, NamedTuple

SHORTEST_SECRET = 6
BASH_OWN = {"_", "PWD", "SHLVL", "SHELLOPTS", "BASHOPTS"}
NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
# A line of `declare -px`. Reading that spares each command a subshell, which is a sixth of a short one's time.
DOUBLE_QUOTED, ANSI_QUOTED = rb'"([^"\\]*(?:\\.[^"\\]*)*)"', rb"\$'([^'\\]*(?:\\.[^'\\]*)*)'"
ARRAY = rb"""\((?:"(?:[^"\\]|\\.)*"|\$'(?:[^'\\]|\\.)*'|[^"'\n])*\)"""
DECLARATION = re.compile(rb"declare -\w+ (\w+)=(?:%b|%b|%b)\n" % (DOUBLE_QUOTED, ANSI_QUOTED, ARRAY), re.DOTALL)
ESCAPED = re.compile(rb"\\(.)", re.DOTALL)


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
        if report.count(b"\0") != 2:
            return self
        folder, declarations, _ = report.split(b"\0")
        exported = dict(exports_in(declarations))
        changes = {name: value for name, value in self.changes.items() if name in overridden}
        for name in {*exported, *given} - BASH_OWN - set(overridden):
            if exported.get(name) != given.get(name) and NAME.fullmatch(name) and not name.startswith("__longleash"):
                changes[name] = by_reference(exported[name], variables) if name in exported else None
        return ShellState(os.fsdecode(folder) or self.folder, changes)


def exports_in(declarations: bytes) -> Iterator[tuple[str, str]]:
    """Arrays are left out, since bash passes none on."""
    for match in DECLARATION.finditer(declarations):
        name, double_quoted, ansi_quoted = match.groups()
        if double_quoted is not None:
            yield name.decode(), os.fsdecode(ESCAPED.sub(rb"\1", double_quoted))
        elif ansi_quoted is not None:
            as_in_python = ESCAPED.sub(lambda escape: rb"\033" if escape[1] == b"E" else escape[0], ansi_quoted)
            yield name.decode(), os.fsdecode(as_in_python.decode("unicode_escape").encode("latin-1"))


def by_reference(text: str, variables: dict[str, str]) -> str:
    names = {value: name for name, value in variables.items() if len(value) >= SHORTEST_SECRET and value in text}
    if not names:
        return text
    values = "|".join(re.escape(value) for value in sorted(names, key=len, reverse=True))
    return re.sub(values, lambda match: f"\0{names[match[0]]}\0", text)
