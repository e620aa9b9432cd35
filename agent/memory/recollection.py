"""What a run remembers between steps. It is immutable, so going back is keeping an old one."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from agent.records import Note


@dataclass(frozen=True)
class Summary:
    title: str
    text: str
    facts: str = ""


@dataclass(frozen=True)
class Memory:
    digest: str = ""
    """The planner's rewrite of the summaries before those below."""
    summaries: tuple[Summary, ...] = ()
    notes: Mapping[str, Note] = field(default_factory=dict)

    def with_summary(self, summary: Summary) -> Memory:
        return replace(self, summaries=(*self.summaries, summary))

    def with_digest(self, digest: str | None) -> Memory:
        return replace(self, digest=digest, summaries=()) if digest else self

    def with_note(self, note: Note) -> Memory:
        return replace(self, notes={**self.notes, note.name: note})

    def without_note(self, name: str) -> Memory:
        return replace(self, notes={key: note for key, note in self.notes.items() if key != name})
