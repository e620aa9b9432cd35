"""`agent knowledge`: the standing instructions that the user writes for every run."""

import json
from pathlib import Path

import click

from agent.cli.common import asynchronous, json_option, read_ticket, repo_option, say
from agent.cli.options import many
lazy from agent.api.knowledge import Knowledge
lazy from agent.records import KnowledgeEntry
lazy from agent.runner.ticket import title_of

commands = click.Group()


@commands.group()
def knowledge() -> None:
    """Keep the standing instructions that runs are given."""


@knowledge.command()
@click.argument("key")
@click.argument("value")
@many("--tag", "tags", "TAG", "Apply it only to tickets that hold this word.")
@many("--path", "paths", "GLOB", "Apply it only to work on these files.")
@click.option("--user", is_flag=True, help="Keep it in your own folder, for every repo.")
@repo_option
@asynchronous
async def add(key: str, value: str, tags: list[str], paths: list[str], user: bool, repo: Path) -> None:
    """Add an entry."""
    entry = (await _open(None if user else repo)).add(key, value, tags, paths)
    say(f"Added {entry.key} to {entry.source}")


@knowledge.command(name="list")
@repo_option
@json_option
@asynchronous
async def list_(repo: Path, as_json: bool) -> None:
    """List the repo's entries and your own."""
    library = (await _open(repo)).load()
    for notice in library.notices:
        say(notice, err=True)
    if as_json:
        say(json.dumps([entry.model_dump() for entry in library.entries]))
    else:
        rows = [f"{entry.key}  ({_scope(entry)})  {title_of(entry.value)}" for entry in library.entries]
        say("\n".join(rows) or "No entries yet. Add one with `agent knowledge add KEY VALUE`.")


@knowledge.command()
@click.argument("key")
@repo_option
@asynchronous
async def show(key: str, repo: Path) -> None:
    """Print an entry, and where it is written."""
    entry = (await _open(repo)).load().find(key)
    say(f"{entry.key}  ({_scope(entry)})  {entry.source}\n{entry.value}")


@knowledge.command()
@click.argument("key")
@repo_option
@asynchronous
async def rm(key: str, repo: Path) -> None:
    """Remove an entry. The rest of its file, comments included, stays as it is."""
    entry = (await _open(repo)).remove(key)
    say(f"Removed {entry.key} from {entry.source}")


@knowledge.command()
@click.argument("ticket")
@many("--tag", "tags", "TAG", "A tag, as `agent run` takes it.")
@repo_option
@asynchronous
async def match(ticket: str, tags: list[str], repo: Path) -> None:
    """Show which entries apply to TICKET, a file or - for stdin, and why."""
    selection = await (await _open(repo)).match(read_ticket(ticket), tags)
    found = [f"{match.entry.key}: {match.reason}\n  {match.entry.value}" for match in selection.matches]
    say("\n".join(found + [selection.omission()] * bool(selection.left_out)) or "No entry applies.")


async def _open(repo: Path | None) -> Knowledge:
    return await Knowledge.of(repo)


def _scope(entry: KnowledgeEntry) -> str:
    return ", ".join(entry.tags + entry.paths) or "always"
