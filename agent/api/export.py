"""A run in other tools' formats."""

from typing import Any

from agent.api.viewing import status
from agent.integrations.atif import trajectory
from agent.store import open_store


def export_atif(run_id: str) -> dict[str, Any]:
    """One document, which holds a workflow's children too."""
    store, result = open_store(), status(run_id)
    children = [export_atif(child.id) for child in reversed(store.runs(result.run_id))]
    return trajectory(result, store.events(result.run_id), children)
