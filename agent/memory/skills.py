"""Skills: folders with a SKILL.md. Only a name and a description go into prompts; the body is read on demand."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from agent.config import home
from agent.errors import InputError
from agent.files import read_text
from agent.memory.knowledge.nodes import Problem, parse
from agent.memory.links import link_notice

SKILL_FOLDERS = (".agents/skills", ".devin/skills", ".claude/skills")
SKILL_FILE = "SKILL.md"
WORKFLOW_FILE = "workflow.py"
FRONT_MATTER = re.compile(r"\s*---[ \t]*\n.*?^(?=---[ \t]*$)", re.DOTALL | re.MULTILINE)
LONGEST_DESCRIPTION = 1024
LARGEST_SKILL = 10_000_000
MOST_SKILLS = 200


@dataclass(frozen=True)
class Skill:
    name: str
    description: str
    folder: Path
    has_workflow: bool

    def files(self) -> dict[str, bytes]:
        """Its files by their paths in the folder, to be copied into a sandbox. No link leads out of the folder."""
        found = (Path(parent, name) for parent, _, names in os.walk(self.folder) for name in sorted(names))
        paths = [path for path in found if path.is_file() and not link_notice(path, self.folder, path.name)]
        if sum(path.stat().st_size for path in paths) > LARGEST_SKILL:
            raise InputError(f"The skill {self.name} is larger than {LARGEST_SKILL // 10**6} MB. Move its data out.")
        return {path.relative_to(self.folder).as_posix(): path.read_bytes() for path in paths}


def find_skills(root: Path) -> tuple[list[Skill], list[str]]:
    """The repo's skills, then the user's of other names, and what the user should be told."""
    skills: dict[str, Skill] = {}
    notices: list[str] = []
    for folder, repo in [*((root / name, root) for name in SKILL_FOLDERS), (home() / "skills", None)]:
        if refused(folder, repo, notices) or not folder.is_dir():
            continue
        for path in sorted(folder.iterdir()):
            if path.name not in skills and (skill := read_skill(path, repo, notices)):
                skills[skill.name] = skill
    if len(skills) > MOST_SKILLS:
        notices.append(f"Only the first {MOST_SKILLS} of {len(skills)} skills are offered.")
    return list(skills.values())[:MOST_SKILLS], notices


def refused(path: Path, repo: Path | None, notices: list[str]) -> bool:
    if repo and (notice := link_notice(path, repo, path.relative_to(repo).as_posix())):
        notices.append(notice)
        return True
    return False


def read_skill(folder: Path, repo: Path | None, notices: list[str]) -> Skill | None:
    path, workflow = folder / SKILL_FILE, folder / WORKFLOW_FILE
    if refused(path, repo, notices) or not path.is_file():
        return None
    try:
        description = description_in(read_text(path))
    except InputError as error:
        notices.append(f"The skill in {path.relative_to(repo) if repo else path} was left out: {error}")
        return None
    return Skill(folder.name, description, folder, workflow.is_file() and not refused(workflow, repo, notices))


def description_in(text: str) -> str:
    front = FRONT_MATTER.match(text)
    for root in parse(front[0]) if front else []:
        for label, value in root.pairs() if root.kind == "mapping" else []:
            if label.text.lower() == "description" and value.text.strip():
                return " ".join(value.text.split())[:LONGEST_DESCRIPTION]
    raise Problem(1, "it needs `name:` and `description:` between two lines of `---` at its top.")
