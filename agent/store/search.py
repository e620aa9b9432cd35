"""Full-text ranking of a few texts, in memory."""

from collections.abc import Iterable, Sequence
from contextlib import closing
from itertools import islice

import sqlite_utils

MOST_TERMS = 500


def rank(texts: Sequence[str], terms: Iterable[str]) -> list[int]:
    """Every index of `texts`, best match for `terms` first. Texts that hold no term come last, in their own order."""
    query = " OR ".join('"' + term.replace('"', '""') + '"' for term in islice(dict.fromkeys(terms), MOST_TERMS))
    found = []
    if query:
        with closing(sqlite_utils.Database(memory=True)) as db, db.atomic():
            db.execute("CREATE VIRTUAL TABLE texts USING fts5(text, tokenize = 'porter unicode61')")
            db.conn.executemany("INSERT INTO texts (rowid, text) VALUES (?, ?)", enumerate(texts))
            rows = db.execute("SELECT rowid FROM texts WHERE texts MATCH ? ORDER BY rank, rowid", [query])
            found = [index for (index,) in rows]
    return list(dict.fromkeys([*found, *range(len(texts))]))
