"""Runs and their events, in one SQLite file under AGENT_HOME."""

from agent.store.database import RunRow, Store, open_store
from agent.store.run_log import Listener, RunLog, is_owned, scrubbed

__all__ = ["Listener", "RunLog", "RunRow", "Store", "is_owned", "open_store", "scrubbed"]
