"""The person at the terminal: the approval prompt and the answers to questions."""

import asyncio
import os
import sys
from pathlib import Path

import click

from agent import events
from agent.api.steering import checked_plan
from agent.cli.common import printable, say
from agent.cli.live import LiveView
from agent.cli.narration import proposal
from agent.cli.plans import edit_in_editor, keep_draft
from agent.errors import InputError
from agent.plan import parse_plan
from agent.runner.revision import edited_by_user
from agent.runner.state import RunState
from agent.workflow.script import read_script
from agent.workflow.state import WorkflowState


class TerminalPerson:
    def __init__(self, view: LiveView) -> None:
        self._view = view
        view.attended = True

    async def review(self, state: RunState) -> events.Event | None:
        with self._view.paused():
            say(proposal(state), err=True)
            include: list[str] = []
            draft = state.plan.to_json()
            while (choice := await _read(_choices(state))) is not None:
                match choice.lower():
                    case "a" | "accept" | "y" | "yes":
                        return events.Approved(hosts=state.plan.hosts, include=include)
                    case "q" | "quit" | "n" | "no":
                        break
                    case "e" | "edit" if isinstance(state, WorkflowState) and state.script:
                        try:
                            await asyncio.to_thread(click.edit, filename=state.script.path)
                            return read_script(Path(state.script.path))
                        except (InputError, click.ClickException) as error:
                            say(str(error), err=True)
                    case "e" | "edit":
                        try:
                            draft = await asyncio.to_thread(edit_in_editor, draft)
                            plan = checked_plan(parse_plan(draft))
                            edited_by_user(state, plan, at_work=True)
                            return events.EditRequested(plan=plan)
                        except (InputError, click.ClickException) as error:
                            say(f"{error} Your text is kept for `e`, and in {keep_draft(state.id, draft)}.", err=True)
                    case "c" | "change" if words := await _read("What should change? "):
                        return events.Told(text=words)
                    case "i" | "include":
                        include = await _choose_untracked(state.baseline.untracked)
                    case _ if len(choice.split()) > 2:
                        return events.Told(text=choice)
            return None

    async def answer(self, question: events.Asked) -> str | None:
        with self._view.paused():
            return await _read(f"{question.question}\nYour answer (or Enter to leave it waiting): ") or None


def _choices(state: RunState) -> str:
    accept = "[a]ccept and grant its hosts" if state.plan.hosts else "[a]ccept"
    return f"{accept}, [e]dit, [c]hange in words, {'[i]nclude untracked, ' * bool(state.baseline.untracked)}[q]uit: "


async def _choose_untracked(paths: list[str]) -> list[str]:
    chosen = []
    for path in paths:
        if (choice := await _read(f"Take in {path}? [y]es, [n]o, [d]one: ")) in (None, "d"):
            break
        chosen += [path] * (choice in ("y", "yes"))
    return chosen


async def _read(prompt: str) -> str | None:
    """A line from the terminal, or None at its end. The run can still be stopped or steered meanwhile."""
    click.echo(printable(prompt), nl=False, err=True)
    loop, typed = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(sys.stdin, typed.set)
    try:
        await typed.wait()
    finally:
        loop.remove_reader(sys.stdin)
    # A terminal gives one line a read, so nothing typed ahead is lost in a buffer.
    line = os.read(sys.stdin.fileno(), 65536).decode(errors="replace")
    return line.strip() if line else None
