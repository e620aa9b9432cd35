"""The user's knowledge, for a repo or, with `personal`, for all of them. Only people call these."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from agent.config import Settings, load_settings
from agent.memory import knowledge
from agent.records import KnowledgeEntry
from agent.workspace import Origin, UserRepo


@dataclass(frozen=True)
class Knowledge:
    repo: UserRepo | None
    settings: Settings

    @classmethod
    async def of(cls, folder: Path | None) -> Knowledge:
        """With no folder, the user's own entries alone."""
        repo = None if folder is None or folder.resolve() in (Path.home(), Path("/")) else await UserRepo.open(folder)
        return cls(repo, load_settings(repo.root if repo else None, {})[0])

    @property
    def _place(self) -> tuple[Path | None, str]:
        return self.repo.root if self.repo else None, self.settings.knowledge

    def load(self) -> knowledge.Library:
        return knowledge.load_knowledge(*self._place)

    def add(self, key: str, value: str, tags: Sequence[str] = (), paths: Sequence[str] = ()) -> KnowledgeEntry:
        return knowledge.add_entry(*self._place, key, value, tags=tags, paths=paths)

    def update(self, key: str, value: str, tags: Sequence[str], paths: Sequence[str]) -> KnowledgeEntry:
        return knowledge.update_entry(*self._place, key, value=value, tags=tags, paths=paths)

    def remove(self, key: str) -> KnowledgeEntry:
        return knowledge.remove_entry(*self._place, key)

    async def match(self, ticket: str, tags: Sequence[str] = ()) -> knowledge.Selection:
        """What the planner would be given for this ticket."""
        entries = self.load().entries
        files = await _files(self.repo) if self.repo and any(entry.paths for entry in entries) else []
        tags, budget = [*self.settings.tags, *tags], self.settings.knowledge_tokens
        return knowledge.select_knowledge(entries, ticket, tags=tags, files=files, budget=budget)


async def _files(repo: UserRepo) -> list[str]:
    """Just those that a run would see."""
    with TemporaryDirectory() as folder:
        origin = Origin(Path(folder, "origin.git"))
        return await origin.files((await origin.take_baseline(repo)).commit)
