"""The store's history. A migration that has been released never changes: add another."""

from sqlite_utils import Database, Migrations

migrations = Migrations("longleash")


@migrations()
def m001_runs_events_and_inbox(db: Database) -> None:
    runs = db.create_table(
        "runs",
        {"id": str, "kind": str, "parent": str, "repo": str, "title": str, "created": float, "result": str},
        pk="id",
        not_null=["kind", "repo", "title", "created"],
    )
    runs.create_index(["parent", "created"])
    events = db.create_table(
        "events",
        {"id": int, "run": str, "type": str, "conversation": int, "data": str},
        pk="id",
        not_null=["run", "type", "data"],
    )
    events.create_index(["run"])
    events.create_index(["run", "conversation"])
    db.create_table("inbox", {"id": int, "run": str, "type": str, "data": str}, pk="id").create_index(["run"])


@migrations()
def m002_reasoning_trials(db: Database) -> None:
    columns = {"id": int, "at": float, "model": str, "control": bool, "outcome": str, "detail": str}
    db.create_table("reasoning_trials", columns, pk="id")
