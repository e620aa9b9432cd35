"""What a coordinator leaves in the remote for a worker: each child's order, and what it has learned of the repo."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from pydantic import StringConstraints

from agent import events
from agent.errors import GitError
from agent.files import stays_inside
from agent.masking import Masker
from agent.memory.skills import Skill
from agent.records import Baseline, Check, Environment, KnowledgeEntry, Record
from agent.runner.groundwork import Groundwork
from agent.workflow.events import Request
from agent.workflow.temporal.remote import DRAFTS, Remote
from agent.workspace import Origin, UserRepo
from agent.workspace.paths import actual
from agent.workspace.private_repo import Facts

ORDER_FILE, GROUND_FILE = "order.json", "ground.json"
CommitId = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{40,64}$")]
RELAYED = (events.Answered, events.Told, events.EditRequested, events.StopRequested)


class Allowance(Record):
    """A child may ask its model while its own totals are below these."""

    turns: int = 0
    cost: float = 0
    more: bool = True
    """Whether a child that has used it up should wait for a new one."""

    def covers(self, turns: int, cost: float) -> bool:
        return turns < self.turns and cost < self.cost


class Letter(Record):
    """A request from a child's inbox."""

    kind: str
    content: dict[str, Any]

    @classmethod
    def of(cls, request: events.Event) -> Letter:
        return cls(kind=type(request).__name__, content=request.model_dump(mode="json"))

    @property
    def request(self) -> events.Event:
        return {kind.__name__: kind for kind in RELAYED}[self.kind].model_validate(self.content)


class RemoteOrder(Record):
    request: Request
    commit: CommitId
    ground: CommitId
    """The commit that holds it."""
    wishes: dict[str, Any]
    """The coordinator's settings, of which a worker takes what its policy lets it."""
    allowance: Allowance = Allowance()
    letters: list[Letter] = []
    """All that were ever sent. The child's trail says how many it has taken."""


class PackedGround(Record):
    """Much of this comes from the user's folder, tracked or not, so a worker cannot find it out."""

    repo: UserRepo
    facts: Facts
    baseline: Baseline
    environment: Environment
    repo_checks: list[Check]
    knowledge: list[KnowledgeEntry]
    instructions: str
    skills: list[Skill]


async def read_order(origin: Origin, commit: str) -> RemoteOrder:
    return RemoteOrder.model_validate_json(await origin.private.git("cat-file", "blob", f"{commit}:{ORDER_FILE}"))


async def pack_ground(remote: Remote, ground: Groundwork, mask: Masker) -> str:
    fields = {name: getattr(ground, name) for name in PackedGround.model_fields if name != "facts"}
    packed = PackedGround(facts=ground.origin.private.facts, **fields)
    files = {GROUND_FILE: packed.model_dump_json().encode()}
    for number, skill in enumerate(ground.skills):
        files |= {f"{number}/{path}": data for path, data in skill.files().items()}
    masked = {
        path: mask(data.decode(errors="surrogateescape")).encode(errors="surrogateescape")
        for path, data in files.items()
    }
    return await remote.commit(f"{DRAFTS}ground", masked, None, [ground.baseline.commit])


async def unpack_ground(origin: Origin, commit: str, folder: Path) -> Groundwork:
    files = await origin.read(commit, await origin.files(commit))
    packed = PackedGround.model_validate_json(files.pop(GROUND_FILE))
    folder.mkdir(parents=True, exist_ok=True)
    for name, data in files.items():
        if not stays_inside(path := folder / actual(name), folder):
            raise GitError(f"A skill's file, {name}, lies outside its folder.")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
    origin.private.facts = packed.facts
    fields = {name: value for name, value in packed if name != "facts"}
    fields["skills"] = [replace(skill, folder=folder / str(number)) for number, skill in enumerate(packed.skills)]
    return Groundwork(origin=origin, files=await origin.files(packed.baseline.commit), notices=[], **fields)
