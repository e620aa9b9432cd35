"""Which entries apply to a ticket or a step, and which of those fit the budget."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from agent.llm import count_tokens
from agent.memory.knowledge.entries import split_names
from agent.memory.knowledge.globs import Paths
from agent.memory.knowledge.mentions import named_paths, suggested_files
from agent.memory.knowledge.words import Prose, fold, words
from agent.records import KnowledgeEntry
from agent.workspace.paths import some
lazy from agent.store.search import rank

NAMED_LEFT_OUT = 5


@dataclass(frozen=True)
class Match:
    entry: KnowledgeEntry
    reason: str

    def render(self) -> str:
        return f"[{self.entry.key}]\n{self.entry.value}\n\n"


@dataclass(frozen=True)
class Selection:
    matches: list[Match]
    left_out: list[Match]
    """Entries that apply but do not fit, best first."""

    def render(self) -> str:
        """The text for a prompt, with each value verbatim. Empty when nothing applies."""
        return ("".join(match.render() for match in self.matches) + self.omission()).rstrip()

    def omission(self) -> str:
        keys = some((match.entry.key for match in self.left_out), NAMED_LEFT_OUT)
        return keys and f"Knowledge left out for space: {keys}."


class Subject:
    """What is known of the work at hand. Its files are looked through only if an entry has paths."""

    def __init__(self, text: str, tags: Sequence[str], touched: Sequence[str], files: Sequence[str]) -> None:
        self.text, self.files = text, files
        self.prose = Prose(words(text))
        self.tags = {tag_name(tag) for tag in split_names(list(tags))}
        self.touched = Paths(touched)

    @cached_property
    def named(self) -> Paths:
        return Paths(named_paths(self.text, self.files))

    @cached_property
    def suggestions(self) -> dict[str, str]:
        return suggested_files(self.text, self.files)

    @cached_property
    def suggested(self) -> Paths:
        return Paths(self.suggestions)

    def given_tag(self, entry: KnowledgeEntry) -> str | None:
        return next((tag for tag in entry.tags if tag_name(tag) in self.tags), None) if self.tags else None

    def reason_for(self, entry: KnowledgeEntry) -> str | None:
        if not entry.tags and not entry.paths:
            return "always applies"
        if tag := self.given_tag(entry):
            return f"tag {tag} was given"
        if tag := next((tag for tag in entry.tags if self.prose.says(words(tag))), None):
            return f"tag {tag} is in the ticket"
        return self.reason_by_path(entry.paths) if entry.paths else None

    def reason_by_path(self, globs: list[str]) -> str | None:
        if path := self.touched.first_match(globs):
            return f"path {path} was touched"
        if path := self.named.first_match(globs):
            return f"path {path} is named in the ticket"
        if path := self.suggested.first_match(globs):
            return f"path {path} is suggested by the word {self.suggestions[path]}"
        return None


def tag_name(tag: str) -> str:
    return " ".join(words(tag)) or fold(tag)


def select_knowledge(
    entries: Sequence[KnowledgeEntry],
    text: str,
    *,
    tags: Sequence[str] = (),
    paths: Sequence[str] = (),
    files: Sequence[str] = (),
    budget: int,
) -> Selection:
    """`text` is the ticket, with a step's goal if there is one; `paths` were touched; `files` are all in the repo."""
    subject = Subject(text, tags, paths, files)
    matches = [Match(entry, reason) for entry in entries if (reason := subject.reason_for(entry))]
    whole = Selection(matches, [])
    if fits(whole.render(), budget):
        return whole
    ranked = by_relevance(matches, " ".join([text, *paths]))
    ranked.sort(key=lambda match: subject.given_tag(match.entry) is None)
    return within_budget(matches, ranked, budget)


def fits(text: str, budget: int) -> bool:
    # A token holds at least a byte, so a short text needs no tokenizer.
    return len(text.encode()) <= budget or count_tokens(text) <= budget


def by_relevance(matches: list[Match], text: str) -> list[Match]:
    entries = (match.entry for match in matches)
    texts = [" ".join(words(" ".join([entry.key, entry.value, *entry.tags, *entry.paths]))) for entry in entries]
    return [matches[index] for index in rank(texts, words(text))]


def within_budget(matches: list[Match], ranked: list[Match], budget: int) -> Selection:
    """Whole entries only: half a rule can mean its opposite. Those kept stay in the order that the user wrote."""
    kept, room = set(), budget
    for match in ranked:
        if (cost := count_tokens(match.render())) <= room:
            kept.add(id(match))
            room -= cost
    return Selection([m for m in matches if id(m) in kept], [m for m in ranked if id(m) not in kept])
