"""`agent plan`: read and change a run's plan."""

from pathlib import Path
lazy from tempfile import NamedTemporaryFile

import click

from agent.cli.common import FILE, Refusal, asynchronous, json_option, run_argument, say
lazy from agent import api
lazy from agent.cli.outcome import plan_text
lazy from agent.files import read_text
lazy from agent.plan import Plan, parse_plan
lazy from agent.store import open_store

commands = click.Group()


@commands.group()
def plan() -> None:
    """Read or change a run's plan, also while it works."""


@plan.command()
@run_argument
@json_option
def show(run_id: str, as_json: bool) -> None:
    """Print the plan."""
    current = api.state_of(run_id).plan
    say(current.to_json() if as_json else plan_text(current))


@plan.command()
@run_argument
@asynchronous
async def edit(run_id: str) -> None:
    """Edit the plan in $EDITOR."""
    state = api.state_of(run_id)
    text = edit_in_editor(state.plan.to_json())
    try:
        say(plan_text(await api.set_plan(state.id, parse_plan(text), revision=state.revision)))
    except api.InputError as error:
        draft = keep_draft(state.id, text)
        raise Refusal(f"{error} Your text is in {draft}: mend it, then `agent plan set {state.id}` with it.") from None


@plan.command(name="set")
@run_argument
@click.argument("file", type=FILE)
@asynchronous
async def set_(run_id: str, file: Path) -> None:
    """Replace the unfinished steps with those in FILE."""
    say(plan_text(await api.set_plan(run_id, read_plan(file))))


def read_plan(path: Path) -> Plan:
    return parse_plan(read_text(path), str(path))


def edit_in_editor(text: str) -> str:
    edited = click.edit(text, extension=".json", require_save=False)
    return text if edited is None else edited


def keep_draft(run_id: str, text: str) -> Path:
    """Each in a file of its own, so that one refused edit never overwrites another."""
    folder = open_store().folder(run_id)
    with NamedTemporaryFile("w", encoding="utf-8", dir=folder, prefix="plan-", suffix=".json", delete=False) as draft:
        draft.write(text)
    return Path(draft.name)
