"""Attends a run from the terminal: shows it live, asks what it asks, and prints how it ended."""

import asyncio
import sys
from collections.abc import Awaitable, Callable

import click

from agent import api
from agent.api.hookups import NotPublished
from agent.cli.common import say
from agent.cli.live import LiveView
from agent.cli.outcome import brief_outcome, next_steps
from agent.cli.person import TerminalPerson


async def attend(
    work: Callable[[api.Attendant], Awaitable[api.RunResult]], *, as_json: bool, only_sends: bool = False
) -> None:
    view = LiveView()
    person = TerminalPerson(view) if sys.stdin is not None and sys.stdin.isatty() and sys.stderr.isatty() else None
    try:
        with view:
            result = await work(api.Attendant(person, view.show, view.progress))
    except asyncio.CancelledError:
        if view.run_id:
            _print(api.status(view.run_id), as_json=as_json, worked=False)
        raise
    except NotPublished as error:
        _print(error.result, as_json=as_json, worked=view.run_id is not None)
        raise
    _print(result, as_json=as_json, worked=view.run_id is not None)
    if view.run_id or not only_sends:
        raise click.exceptions.Exit(result.exit_code)


def _print(result: api.RunResult, *, as_json: bool, worked: bool) -> None:
    if as_json:
        click.echo(result.model_dump_json())
        say(brief_outcome(result), err=True)
    elif worked and result.status != "running" and (result.branch or result.status in ("done", "failed")):
        say(f"\n{api.report(result.run_id)}\n{next_steps(result)}")
    else:
        say(brief_outcome(result))
    if result.pull_request:
        say(f"Pull request: {result.pull_request}", err=as_json)
