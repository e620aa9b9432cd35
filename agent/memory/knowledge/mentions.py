"""The files that a ticket or a step is about, as far as its text tells."""

import re
from collections.abc import Sequence
from functools import cache

from agent.memory.knowledge.words import Prose, words

TOKEN = re.compile(r"[\w@.\-/\\\[\]]+")
LOOKS_LIKE_PATH = re.compile(r"\w/|\w\.[A-Za-z]")
HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")
# Names that say nothing of what is in a file, or that any ticket might use in passing.
VAGUE = {
    *("src", "lib", "app", "pkg", "package", "service", "module", "internal", "common", "core", "util", "helper"),
    *("main", "index", "init", "base", "file", "code", "add", "fix", "new", "run", "get", "set", "use", "the", "and"),
    *("for", "all", "not", "a", "i", "in", "it", "to", "of", "on", "no", "be", "is", "as", "an", "at", "do", "so"),
}


def named_paths(text: str, files: Sequence[str]) -> list[str]:
    """Paths that the text spells out, whether or not they exist yet, and the files that they stand for."""
    tokens = dict.fromkeys(as_path(token) for token in TOKEN.findall(text))
    named = [token for token in tokens if LOOKS_LIKE_PATH.search(token)]
    endings: dict[str, list[str]] = {}
    for token in named:
        endings.setdefault(token.rpartition("/")[2], []).append(f"/{token}")
    meant = [
        file
        for file in files
        for ending in endings.get(file.rpartition("/")[2], ())
        # A short name stands for a deeper file, and a traceback's absolute path for a shorter one.
        if f"/{file}".endswith(ending) or ending.endswith(f"/{file}")
    ]
    folders = tuple(f"{token.rstrip('/')}/" for token in named if "/" in token)
    return [*meant, *named, *(file for file in files if file.startswith(folders)), *folders]


def as_path(token: str) -> str:
    return token.replace("\\", "/").rstrip(".").strip("[]").removeprefix("./")


def suggested_files(text: str, files: Sequence[str]) -> dict[str, str]:
    """Files whose name, folder or type the text uses as a word, each with that word."""
    prose = Prose(stems(TOKEN.sub(lambda token: " " if LOOKS_LIKE_PATH.search(token[0]) else token[0], text)))

    @cache
    def is_said(name: str) -> bool:
        phrase = stems(name)
        return not VAGUE.issuperset(phrase) and prose.says(phrase)

    @cache
    def said_part(path: str, separator: str) -> str | None:
        return next((part for part in reversed(path.split(separator)) if is_said(part)), None)

    suggested = {}
    for file in files:
        folder, _, name = file.rpartition("/")
        if word := said_part(name, ".") or said_part(folder, "/"):
            suggested[file] = word
    return suggested


def stems(text: str) -> list[str]:
    """Words with `UserProfiles` and `user profile` made alike."""
    return [word.removesuffix("s") if len(word) > 3 else word for word in words(HUMP.sub(" ", text))]
