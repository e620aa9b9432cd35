"""What code can find out about a repo before any model is asked. A workflow's children share it."""

import posixpath
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property

from agent.config import Settings
from agent.memory.instructions import read_instructions
from agent.memory.knowledge import load_knowledge
from agent.memory.skills import Skill, find_skills
from agent.records import Baseline, Check, Environment, KnowledgeEntry
from agent.runner.environment import describe_environment
from agent.runner.repo_checks import find_repo_checks
from agent.workspace import Origin, UserRepo


@dataclass
class Groundwork:
    repo: UserRepo
    origin: Origin
    baseline: Baseline
    """The user's own, which is all that setup ever runs on."""
    environment: Environment
    files: list[str]
    repo_checks: list[Check]
    knowledge: list[KnowledgeEntry]
    instructions: str
    skills: list[Skill]
    notices: list[str]
    outlines: dict[int, str] = field(default_factory=dict)

    @cached_property
    def files_by_name(self) -> dict[str, list[str]]:
        """The files where the work starts, by their own names and with paths from there."""
        named = defaultdict(list)
        for path in files_in(self.files, self.repo.subfolder):
            named[posixpath.basename(path)].append(path)
        return named

    @cached_property
    def suffixes(self) -> set[str]:
        return {posixpath.splitext(name)[1] for name in self.files_by_name}


async def survey(repo: UserRepo, origin: Origin, baseline: Baseline, settings: Settings) -> Groundwork:
    library = load_knowledge(repo.root, settings.knowledge)
    instructions, instruction_notices = read_instructions(repo.root, repo.subfolder)
    skills, skill_notices = find_skills(repo.root)
    environment = await describe_environment(repo, settings, origin, baseline)
    files = await origin.files(baseline.commit)
    if settings.repo_checks is None:
        checks = await find_repo_checks(origin, baseline.commit, repo.subfolder, files_in(files, repo.subfolder))
    else:
        checks = [Check(command=command, source="declared") for command in settings.repo_checks]
    notices = [*baseline.notices, *library.notices, *instruction_notices, *skill_notices, *environment.notices]
    return Groundwork(
        repo, origin, baseline, environment, files, checks, library.entries, instructions, skills, notices
    )


def files_in(files: list[str], subfolder: str) -> list[str]:
    prefix = posixpath.join(subfolder, "")
    return [path.removeprefix(prefix) for path in files if path.startswith(prefix)]
