"""`agent workflow`: scripts that fan out agents."""

from typing import Any

import click

from agent.cli.common import asynchronous, repo_option, run_argument, say
from agent.cli.options import given, plan_only_option, ticket_or_url, work_options, workflow_options
lazy from agent import api
lazy from agent.cli.session import attend

commands = click.Group()


@commands.group()
def workflow() -> None:
    """Run, write or keep a script that fans out agents."""


@workflow.command()
@click.argument("script", metavar="SCRIPT|SKILL")
@repo_option
@plan_only_option
@workflow_options
@work_options
@asynchronous
async def run(script: str, as_json: bool, **flags: Any) -> None:
    """Run a script, or a saved workflow by its name."""
    options = given(flags)
    await attend(lambda attendant: api.run_workflow(script, attendant=attendant, **options), as_json=as_json)


@workflow.command()
@click.argument("ticket")
@repo_option
@plan_only_option
@workflow_options
@work_options
@asynchronous
async def new(ticket: str, as_json: bool, **flags: Any) -> None:
    """Have the model write a script for TICKET, and run it once approved."""
    text, options = ticket_or_url(ticket), given(flags)
    await attend(lambda attendant: api.new_workflow(text, attendant=attendant, **options), as_json=as_json)


@workflow.command()
@run_argument
@click.argument("name")
def save(run_id: str, name: str) -> None:
    """Keep a workflow's script as the skill NAME in its repo."""
    say(f"Saved in {api.save_workflow(run_id, name)}. Run it with: agent workflow run {name}")
