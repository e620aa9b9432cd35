"""What happened inside a step: its turns, a stretch at a time, its screenshots and its changes."""

from dataclasses import dataclass, field
from pathlib import Path

from agent import events
from agent.api.watching import Watched
from agent.errors import InputError
from agent.files import stays_inside
from agent.runner.state import RunState
from agent.store import open_store
lazy from agent.runner.places import origin_of


@dataclass
class Turn:
    number: int
    role: events.Role
    reply: events.Replied
    answers: dict[str, events.ToolAnswered] = field(default_factory=dict)
    prompts: list[str] = field(default_factory=list)
    """What the harness or the user said after it."""


def count_turns(state: RunState) -> dict[str | None, int]:
    """By step. None stands for the planning, with its investigations."""
    counts: dict[str | None, int] = {}
    for talk in state.talks.values():
        counts[talk.step] = counts.get(talk.step, 0) + talk.turns
    return counts


def turns_of(state: RunState, step: str | None, first: int, last: int) -> list[Turn]:
    """The step's turns with these numbers, which count from 1. Only the conversations that hold them are read."""
    turns: list[Turn] = []
    before = 0
    for conversation, talk in state.talks.items():
        if talk.step == step:
            if before < last and before + talk.turns >= first:
                turns += _gathered(open_store().conversations(state.id, [conversation]), talk.role, before)
            before += talk.turns
    return [turn for turn in turns if first <= turn.number <= last]


def _gathered(recorded: list[events.Event], role: events.Role, before: int) -> list[Turn]:
    turns: list[Turn] = []
    for event in recorded:
        match event:
            case events.Replied():
                turns.append(Turn(before + len(turns) + 1, role, event))
            case events.ToolAnswered() if turns:
                turns[-1].answers[event.call_id] = event
            case events.Prompted() if turns:
                turns[-1].prompts.append(event.text)
    return turns


def screenshot(run_id: str, name: str) -> Path:
    store = open_store()
    folder = store.folder(store.find(run_id).id) / "screenshots"
    path = folder / name
    if path.suffix != ".png" or not path.is_file() or not stays_inside(path, folder):
        raise InputError(f"Run {run_id} has no screenshot {name!r}.")
    return path


async def changes_of(watched: Watched, step: str | None) -> bytes:
    """A patch for reading: of one step, finished or failed, or with None of the whole run."""
    state = watched.state
    if step is None:
        return await origin_of(state).diff(state.baseline.commit, commit) if (commit := state.result_commit) else b""
    tried = watched.tries.get(step)
    return await origin_of(state).diff(tried.base, tried.checkpoint.commit) if tried and tried.checkpoint else b""
