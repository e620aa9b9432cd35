"""The commands that join a run to other tools: pull requests, batches, exports and the shell's completion."""

import json
from collections import Counter
from pathlib import Path
from typing import Any

import click
lazy from click.shell_completion import shell_complete

from agent.cli.common import Refusal, asynchronous, json_option, repo_option, run_argument, say
from agent.cli.options import given, limit_options, many, mcp_option, model_options, sandbox_options
lazy from agent import api
lazy from agent.api import github, reviews
lazy from agent.api.batch import BatchResult, run_batch
lazy from agent.api.export import export_atif
lazy from agent.cli.live import LiveView
lazy from agent.cli.session import attend
lazy from agent.runner.figures import cost, spending, tokens

commands = click.Group()


@commands.command()
@run_argument
@click.option("--base", metavar="[REMOTE/]BRANCH", help="What a new pull request asks to be merged into.")
@click.option("--address-reviews", is_flag=True, help="First go on with the run, on its review comments.")
@limit_options
@json_option
@asynchronous
async def pr(run_id: str, base: str | None, address_reviews: bool, as_json: bool, **flags: Any) -> None:
    """Push a run's branch and open a draft pull request with its report, or update the one that it has."""
    limits = given(flags)
    if address_reviews:
        await attend(lambda a: reviews.address_reviews(run_id, base=base, attendant=a, **limits), as_json=as_json)
    elif limits:
        raise Refusal("Limits are of use only with --address-reviews. Add that, or drop them.")
    else:
        result = await github.open_pull_request(run_id, base=base)
        click.echo(result.model_dump_json() if as_json else result.pull_request)


@commands.command()
@click.argument("source", metavar="FOLDER|FILE", type=click.Path(path_type=Path))
@repo_option
@click.option("--out", type=click.Path(path_type=Path), metavar="DIR", help="Where the predictions and the table go.")
@many("--only", "only", "ID", "Run just this task, or those that match a pattern such as 'django*'.")
@click.option("--retry-failed", is_flag=True, help="Give the tasks that failed another try.")
@click.option("--concurrency", type=int, metavar="N", help="How many tasks are worked on at once.")
@many("--check", "checks", "CMD", "A command that must pass on each task's result.")
@many("--include", "include", "PATH", "Take in this untracked file or folder.")
@many("--tag", "tags", "TAG", "Apply the knowledge with this tag.")
@click.option("--yes", "-y", is_flag=True, expose_value=False, hidden=True)
@model_options
@sandbox_options
@mcp_option
@limit_options
@json_option
@asynchronous
async def batch(source: Path, as_json: bool, **flags: Any) -> None:
    """Work on each ticket in FOLDER, or each SWE-bench instance in FILE. The same command again goes on.

    It asks for no approval and no answers. The limits are for the whole batch.
    """
    with LiveView() as view:
        result = await run_batch(source, attendant=api.Attendant(None, view.show, view.progress), **given(flags))
    if as_json:
        click.echo(result.model_dump_json())
    say(_table(result), err=as_json)
    raise click.exceptions.Exit(result.exit_code)


@commands.command()
@run_argument
@click.option("--atif", is_flag=True, expose_value=False, help="As an ATIF trajectory, which is also the default.")
def export(run_id: str) -> None:
    """Print a run, with its children, as JSON that Harbor reads."""
    click.echo(json.dumps(export_atif(run_id), indent=2))


@commands.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print the script with which a shell completes commands, flags and run ids."""
    shell_complete(context.find_root().command, {}, "agent", "_AGENT_COMPLETE", f"{shell}_source")


def _table(result: BatchResult) -> str:
    rows = [("Task", "Outcome", "Tokens in", "Out", "Cost", "Run")]
    for task in result.tasks:
        spent = (tokens(task.usage.input_tokens), tokens(task.usage.output_tokens), cost(task.usage.cost_usd))
        rows.append((task.id, task.status + ", verified" * task.verified, *spent, task.run_id or ""))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths, strict=False)).rstrip() for row in rows]
    errors = [f"{task.id}: {task.summary}" for task in result.tasks if task.status == "error"]
    counts = ", ".join(f"{count} {status}" for status, count in Counter(task.status for task in result.tasks).items())
    ending = [f"{counts}; {spending(result.usage)}. {result.summary}".strip()]
    ending.append(f"predictions.jsonl and results.csv are in {result.folder}")
    if not all(task.final for task in result.tasks):
        ending.append("Run the same command again to go on.")
    return "\n".join([*lines, "", *errors, *ending])
