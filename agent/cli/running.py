"""The commands that set a run to work, and those that stop it or take it back."""

from pathlib import Path
from typing import Any

import click

from agent.cli.common import FILE, asynchronous, json_option, repo_option, run_argument, say
from agent.cli.options import (
    given,
    model_options,
    plan_only_option,
    ticket_or_url,
    together,
    work_options,
    workflow_options,
)
lazy from agent import api
lazy from agent.api.demo import prepare_demo
lazy from agent.cli.outcome import brief_outcome
lazy from agent.cli.plans import read_plan
lazy from agent.cli.session import attend

commands = click.Group()


@commands.command()
@click.argument("ticket")
@repo_option
@plan_only_option
@click.option("--plan", type=FILE, help="Start from this plan, and not from the planner's.")
@work_options
@asynchronous
async def run(ticket: str, plan: Path | None, as_json: bool, **flags: Any) -> None:
    """Work on TICKET, which is a file, a GitHub issue's URL or - for stdin, and deliver a branch."""
    text, options = ticket_or_url(ticket), given(flags)
    first_plan = read_plan(plan) if plan else None
    await attend(lambda attendant: api.run(text, plan=first_plan, attendant=attendant, **options), as_json=as_json)


@commands.command()
@run_argument
@click.option("--answer", metavar="TEXT", help="The answer to the run's question.")
@plan_only_option
@workflow_options
@work_options
@asynchronous
async def resume(run_id: str, as_json: bool, **flags: Any) -> None:
    """Go on with a run, under its own options unless given anew."""
    options = given(flags)
    await attend(lambda attendant: api.resume(run_id, attendant=attendant, **options), as_json=as_json)


@commands.command()
@run_argument
@click.argument("text")
@click.option("--detach", is_flag=True, help="If the run had ended, go on in the background.")
@json_option
@asynchronous
async def tell(run_id: str, text: str, detach: bool, as_json: bool) -> None:
    """Send a message to a run. One that has ended goes on, on the same branch."""
    await attend(lambda a: api.tell(run_id, text, detach=detach, attendant=a), as_json=as_json, only_sends=True)


@commands.command()
@run_argument
@asynchronous
async def stop(run_id: str) -> None:
    """Park a run. Its finished steps are delivered, and it can be resumed."""
    say(brief_outcome(await api.stop(run_id)))


@commands.command()
@run_argument
@click.argument("step")
@asynchronous
async def rewind(run_id: str, step: str) -> None:
    """Take files, plan and memory back to the end of STEP, or to `start`."""
    say(brief_outcome(await api.rewind(run_id, step)))


@commands.command()
@together(model_options, json_option)
@click.option("--live", is_flag=True, help="Use your own model if a provider's key is set.")
@click.option("--sandbox", type=click.Choice(["auto", "docker", "bubblewrap", "none"]), help="The back end.")
@click.option("--image", metavar="NAME", help="The sandbox's image.")
@asynchronous
async def demo(as_json: bool, live: bool, **flags: Any) -> None:
    """Fix a bug in an example repo, with a scripted model and real commands."""
    example = await prepare_demo(given(flags) | {"pr": False}, live=live)
    say(example.introduction, err=True)
    await attend(lambda a: api.run(example.ticket, repo=example.repo, attendant=a, **example.options), as_json=as_json)
