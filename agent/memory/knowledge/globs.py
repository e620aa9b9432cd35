"""An entry's paths: patterns as in .gitignore, with {a,b} alternatives."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache

from pathspec import GitIgnoreSpec

BRACES = re.compile(r"\{([^{}]*,[^{}]*)\}")
WILDCARD = re.compile(r"\[[^]]*\]|[*?]+")
MOST_STARS = 6
MOST_ALTERNATIVES = 12


def check_glob(glob: str) -> str | None:
    """What is wrong with it, if anything."""
    if len(re.findall(r"\*+", glob)) > MOST_STARS or glob.count(",") > MOST_ALTERNATIVES:
        return "has too many wildcards or alternatives. Split it"
    if re.match(r"\.\.[/\\]|~[/\\]|[A-Za-z]:[/\\]", glob):
        return "is not in the repo. Write it from the repo's root"
    if "[" in glob or glob == "!":
        try:
            spec_of(tuple(spell_out(glob)))
        except ValueError, re.error:
            return "is no valid pattern. Write it as in .gitignore"
    return None


def spell_out(glob: str) -> list[str]:
    if found := BRACES.search(glob):
        before, after = glob[: found.start()], glob[found.end() :]
        return [*spell_out(before + choice.strip() + after) for choice in found[1].split(",")]
    return [re.sub(r"^\./", "/", glob.replace("\\", "/"))]


@lru_cache(maxsize=4096)
def spec_of(patterns: tuple[str, ...]) -> GitIgnoreSpec:
    # Web frameworks name folders like [id], which a pattern would take for a choice of letters.
    literal = [pattern.replace("[", r"\[").replace("]", r"\]") for pattern in patterns if "[" in pattern]
    return GitIgnoreSpec.from_lines([*literal, *patterns])


class Paths:
    """Many paths that are asked about many globs."""

    def __init__(self, paths: Iterable[str]) -> None:
        self.lines = "".join(f"{path}\n" for path in paths)

    def first_match(self, globs: list[str]) -> str | None:
        patterns = tuple(*spell_out(glob) for glob in globs)
        for pattern in patterns:
            # A search for the pattern's longest fixed part spares nearly all of the slow matches.
            fixed = max((part.strip("/") for part in WILDCARD.split(pattern)), key=len)
            for path in self.holding(fixed):
                if spec_of(patterns).match_file(path):
                    return path
        return None

    def holding(self, part: str) -> Iterator[str]:
        end = -1
        while 0 <= (found := self.lines.find(part, end + 1)) < len(self.lines):
            end = self.lines.index("\n", found)
            yield self.lines[self.lines.rfind("\n", 0, found) + 1 : end]
