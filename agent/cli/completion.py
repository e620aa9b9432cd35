"""What the shell offers for an argument. It runs at each press of Tab, so it imports little and never fails."""

import click
from click.shell_completion import CompletionItem

lazy from agent.errors import AgentError
lazy from agent.store import open_store

MOST_OFFERED = 50


def complete_run(_context: click.Context, _parameter: click.Parameter, typed: str) -> list[CompletionItem]:
    try:
        rows = [row for row in open_store().runs() if row.id.startswith(typed)]
    except AgentError:
        return []
    return [CompletionItem(row.id, help="".join(filter(str.isprintable, row.title))) for row in rows[:MOST_OFFERED]]
