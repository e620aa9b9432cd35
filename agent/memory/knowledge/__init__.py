"""What the user wrote down for every run: YAML entries, and which of them apply to a ticket or a step."""

from agent.memory.knowledge.edits import add_entry, remove_entry, update_entry
from agent.memory.knowledge.library import Library, load_knowledge
from agent.memory.knowledge.selection import Match, Selection, select_knowledge

__all__ = [
    "Library",
    "Match",
    "Selection",
    "add_entry",
    "load_knowledge",
    "remove_entry",
    "select_knowledge",
    "update_entry",
]
