"""The local page. It shows and asks; `agent.api` does the work."""

from agent.web.server import PageServer

__all__ = ["PageServer"]
