"""The commands that look at runs."""

import sys
import time
lazy import json

import click

from agent.cli.common import asynchronous, json_option, run_argument, say
lazy from agent import api
lazy from agent.cli.narration import narrate
lazy from agent.cli.outcome import status_words
lazy from agent.cli.status import details, status_text
lazy from agent.runner import figures

commands = click.Group()


@commands.command(name="list")
@json_option
def list_(as_json: bool) -> None:
    """List the runs, newest first."""
    results = api.list_runs()
    if as_json:
        click.echo("[" + ",".join(result.model_dump_json() for result in results) + "]")
        return
    rows = [
        f"{r.run_id}  {time.strftime('%Y-%m-%d %H:%M', time.localtime(r.created))}  {status_words(r):16}  "
        f"{figures.cost(r.usage.cost_usd):>12}  {r.title}"
        for r in results
    ]
    say("\n".join(rows) or "No runs yet. Start one with `agent run ticket.md`, or try `agent demo`.")


@commands.command()
@run_argument
@json_option
def status(run_id: str, as_json: bool) -> None:
    """Show where a run stands: its steps, its spending and the tokens in each layer of its memory."""
    result, state = api.status(run_id), api.state_of(run_id)
    say(json.dumps(result.model_dump(mode="json") | details(state)) if as_json else status_text(result, state))


@commands.command()
@run_argument
@click.option("--follow", "-f", is_flag=True, help="Go on printing for as long as the run works.")
@click.option("--json", "as_json", is_flag=True, help="Print each event as a line of JSON.")
@asynchronous
async def log(run_id: str, follow: bool, as_json: bool) -> None:
    """Print all that a run has done: its commands, their output and its checks."""
    async for state, event in api.follow(run_id, live=follow):
        if as_json:
            click.echo(json.dumps({"type": type(event).__name__, **event.model_dump(mode="json")}))
        else:
            for line in narrate(state, event, in_full=True):
                say(line.text)


@commands.command()
@run_argument
@asynchronous
async def diff(run_id: str) -> None:
    """Print the agent's changes as a patch."""
    patch = await api.diff(run_id)
    if sys.stdout.isatty():
        say(patch.decode(errors="replace").replace("\r\n", "\n"))
    else:
        click.echo(patch, nl=False)


@commands.command()
@run_argument
def report(run_id: str) -> None:
    """Print the evidence, as Markdown for a pull request."""
    say(api.report(run_id).rstrip())


@commands.command()
@run_argument
@asynchronous
async def apply(run_id: str) -> None:
    """Put the agent's changes into your files, all or none."""
    say("\n".join(f"{change.kind} {change.path}" for change in await api.apply(run_id)))
