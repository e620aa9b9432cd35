"""`agent worker`: runs the children of other machines' workflows."""

from contextlib import suppress
from typing import Any

import click

from agent.cli.common import asynchronous, say
from agent.cli.options import given, model_options, sandbox_options
lazy from agent.api.worker import run_worker

commands = click.Group()


@commands.command()
@click.option("--temporal", metavar="ADDRESS", help="The Temporal server, as HOST:PORT.")
@click.option("--concurrency", type=int, metavar="N", help="How many children work here at once.")
@model_options
@sandbox_options
@asynchronous
async def worker(**flags: Any) -> None:
    """Run workflows' children from a Temporal server. SIGTERM drains it."""
    await run_worker(say=_log, **given(flags))


def _log(line: str) -> None:
    # A closed pipe must not cost the children.
    with suppress(OSError):
        say(line, err=True)
