"""What all commands share: how they run, how they fail and how they print."""

import functools
import os
import re
import signal
import sys
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import Any
lazy import asyncio

import click

from agent.cli.completion import complete_run
lazy from agent.errors import AgentError
lazy from agent.files import read_stream, read_text
lazy from agent.runner.ticket import LARGEST_TICKET, clean_ticket

INTERRUPTED = 130
CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")

FILE = click.Path(path_type=Path, dir_okay=False, readable=False)
run_argument = click.argument("run_id", metavar="RUN", shell_complete=complete_run)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
repo_option = click.option(
    "--repo", type=click.Path(path_type=Path), default=".", metavar="DIR", help="The repo, if not this folder."
)


class Refusal(click.ClickException):
    exit_code = 2


class Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt, click.Abort:
            ctx.exit(INTERRUPTED)
        except Exception as error:
            if isinstance(error, AgentError | OSError) and not isinstance(error, BrokenPipeError):
                raise Refusal(printable(str(error))) from None
            raise


def asynchronous[**P](command: Callable[P, Coroutine[Any, Any, None]]) -> Callable[P, None]:
    @functools.wraps(command)
    def run(*args: P.args, **kwargs: P.kwargs) -> None:
        # asyncio turns Ctrl-C into a cancellation only if it finds the default, which a background job lacks.
        inherited = signal.signal(signal.SIGINT, signal.default_int_handler)

        async def interruptible() -> None:
            # Being ended, or losing the terminal, parks a run as Ctrl-C does.
            for number in (signal.SIGTERM, signal.SIGHUP):
                if signal.getsignal(number) == signal.SIG_DFL:
                    signal.signal(number, signal.getsignal(signal.SIGINT))
            if inherited == signal.SIG_IGN:
                signal.signal(signal.SIGINT, inherited)
            await command(*args, **kwargs)

        asyncio.run(interruptible())

    return run


def printable(text: str) -> str:
    """A model's or a repo's text must not be able to drive the user's terminal."""
    return CONTROL.sub("\ufffd", text)


def say(text: str, *, err: bool = False) -> None:
    click.echo(printable(text), err=err)


def read_ticket(name: str) -> str:
    if name == "-":
        return clean_ticket(read_stream(sys.stdin.buffer, "The ticket", LARGEST_TICKET))
    if not os.path.exists(name):
        raise Refusal(f"There is no ticket file {printable(name[:200])!r}. Give a file's path, or - to read stdin.")
    return clean_ticket(read_text(Path(name), LARGEST_TICKET), name)
