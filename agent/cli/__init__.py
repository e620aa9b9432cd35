"""The `agent` command. It parses and prints; `agent.api` does the work, and is imported only when it is needed."""

import atexit
import gc

import click

from agent.cli import integrations, knowledge, plans, running, ui, upkeep, viewing, worker, workflows
from agent.cli.common import Commands


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="longleash", prog_name="Longleash")
def main() -> None:
    """Longleash: hand it a ticket, get back a checked branch.

    Exit codes: 0 done, 1 failed, 2 bad input or set-up, 3 waiting or stopped and resumable, 130 Ctrl-C.
    """
    # Most of what a command allocates is modules and events, which it keeps. Collecting is of no use at the exit.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)


for module in (running, plans, viewing, knowledge, workflows, worker, ui, integrations, upkeep):
    for command in module.commands.commands.values():
        main.add_command(command)
