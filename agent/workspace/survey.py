"""How the sandbox's files differ from a commit, and which of the differences are the agent's work."""

from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from agent.errors import GitError
from agent.workspace.inside import junk
from agent.workspace.mirror import Mirror
from agent.workspace.paths import is_under, joined, shown, split
from agent.workspace.private_repo import SUBMODULE, lines

MOST_LEFT_OUT = 50
IGNORED = "ignored by .gitignore"
IN_SUBMODULE = "in a submodule"
# The stored form of these files is not their content, and the sandbox cannot make one from the other.
OPAQUE_FILTERS = {"lfs": "kept in Git LFS", "git-crypt": "encrypted by git-crypt", "crypt": "encrypted by a filter"}


@dataclass
class Survey:
    changed: dict[str, str | None] = field(default_factory=dict)
    """Tracked files, each with the id of its committed content, or None if its mode changed too."""
    deleted: list[str] = field(default_factory=list)
    new: list[str] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)
    installed: set[str] = field(default_factory=set)
    heads: list[str] = field(default_factory=list)
    """The model's HEAD, and what it is in the middle of merging."""
    index_is_stale: bool = False

    @classmethod
    def parse(cls, output: bytes, oversized: list[str]) -> Survey:
        records = [(record[0], record[2:]) for record in split(output)]
        survey = cls(installed={rest for kind, rest in records if kind == "i"})
        for kind, rest in records:
            if kind == "h":
                survey.heads = rest.split()
            elif kind == "1":
                survey._add_tracked(rest, oversized)
            elif is_under(rest, survey.installed):
                continue
            elif kind == "?":
                survey.new.append(rest)
            else:
                survey.left_out[rest] = IN_SUBMODULE if kind == "s" else reason_by_name(rest)
        return survey

    @property
    def differs(self) -> bool:
        return bool(self.changed or self.new or self.deleted)

    def _add_tracked(self, record: str, oversized: list[str]) -> None:
        states, _, old_mode, _, new_mode, old_id, _, path = record.split(" ", 7)
        if states[0] != ".":
            self.index_is_stale = True
        elif states[1] == "D":
            if shown(path) not in oversized:
                self.deleted.append(path)
        elif new_mode == SUBMODULE:
            self.left_out[path] = IN_SUBMODULE if old_mode == SUBMODULE else junk.NESTED_REPO
        else:
            self.changed[path] = old_id if old_mode == new_mode else None

    async def sort_out(self, mirror: Mirror, commit: str, *, ignored_too: bool = False) -> None:
        """Looks at the files themselves, and moves the junk among them to `left_out`."""
        asked = {"N": self.new, "T": list(self.changed)}
        if ignored_too:
            asked["I"] = [path for path, why in self.left_out.items() if why == IGNORED and path.endswith("/")]
        if not any(asked.values()):
            return
        if any("/" in path for path in self.new):
            folders = split(await mirror.private.git("ls-tree", "-r", "-d", "-z", "--name-only", commit))
            asked["F"] = [f"{folder}/" for folder in folders]
        question = joined(kind + path for kind, paths in asked.items() for path in paths)
        answer = split(await mirror.python("junk.py", stdin=question))
        self._leave_out(dict(zip(answer[::2], answer[1::2], strict=True)))

    async def heed_attributes(self, mirror: Mirror) -> None:
        if not self.changed:
            return
        fields = split(await mirror.git("check-attr", "-z", "--stdin", "--all", stdin=joined(self.changed)))
        attributes = list(zip(fields[::3], fields[1::3], fields[2::3], strict=True))
        filters = {path: value for path, name, value in attributes if name == "filter"}
        self._leave_out({path: OPAQUE_FILTERS[name] for path, name in filters.items() if name in OPAQUE_FILTERS})

        # Git calls a file changed, though nobody touched it, if it was committed with other line endings than its
        # attributes ask for.
        converted = {path for path, name, _ in attributes if name in ("text", "eol") and self.changed.get(path)}
        if suspects := [path for path in converted if path.isprintable()]:
            question = lines(f"./{path}" for path in suspects)
            try:
                ids = await mirror.git("hash-object", "--no-filters", "--stdin-paths", stdin=question)
            except GitError:  # One is a link to nothing, or has just gone.
                return
            for path, name in zip(suspects, ids.decode().split(), strict=True):
                if self.changed[path] == name:
                    del self.changed[path]

    def report(self) -> dict[str, str]:
        """What was left out, bounded, with what is likeliest to be missed first."""
        routine = (junk.CACHE, junk.DEPENDENCIES)
        paths = sorted(self.left_out, key=lambda path: (self.left_out[path] in routine, path))
        report = {shown(path): self.left_out[path] for path in paths[:MOST_LEFT_OUT]}
        if rest := paths[MOST_LEFT_OUT:]:
            report[f"{len(rest):,} more"] = "; ".join(sorted({self.left_out[path] for path in rest}))
        return report

    def leftovers(self) -> list[str]:
        """What stands between these files and exactly the committed ones, apart from installed dependencies."""
        return [
            path
            for path, reason in self.left_out.items()
            if reason not in (junk.DEPENDENCIES, IN_SUBMODULE)
            and not (path.endswith("/") and any(installed.startswith(path) for installed in self.installed))
        ]

    def _leave_out(self, reasons: dict[str, str]) -> None:
        places = {path.rstrip("/") for path in reasons}
        self.left_out = {path: why for path, why in self.left_out.items() if not is_under(path, places)} | reasons
        self.new = [path for path in self.new if not is_under(path, places)]
        self.changed = {path: old for path, old in self.changed.items() if path not in reasons}


def reason_by_name(path: str) -> str:
    *folders, name = path.split("/")
    names = [*(f"{folder}/" for folder in folders), name]
    for reason, patterns in junk.PATTERNS.items():
        if any(fnmatchcase(name, pattern) for pattern in patterns.split() for name in names):
            return reason
    return IGNORED
