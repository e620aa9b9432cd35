"""`agent ui`."""

from pathlib import Path

import click

from agent.cli.common import asynchronous, repo_option, say
lazy from agent.web import PageServer

commands = click.Group()


@commands.command()
@click.option("--port", type=click.IntRange(0, 65535), default=0, metavar="N", help="The port, if not any free one.")
@repo_option
@asynchronous
async def ui(port: int, repo: Path) -> None:
    """See and steer runs and workflows in a browser."""
    server = PageServer(port, repo)
    say(server.url)
    say("Anyone with this address can act as you. Ctrl-C closes the page; runs go on.", err=True)
    await server.serve()
