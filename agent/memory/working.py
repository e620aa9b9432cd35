"""Working memory, which is one step's conversation, and what outlives it: a transcript and a hand-over note."""

import json
from collections.abc import Iterable, Sequence
from contextlib import suppress

from agent.events import Event, Prompted, Replied, ToolAnswered
from agent.llm import clip_tokens
from agent.records import ToolCall

RECALLED_CALLS = 8


def call_text(call: ToolCall) -> str:
    """A call as a person would write it."""
    with suppress(ValueError, AttributeError, RecursionError):
        arguments = json.loads(call.arguments)
        if call.name == "shell":
            return f"$ {arguments.get('command', '')}"
        values = [
            f"{value}" if place == 0 else f"{name}: {value}"
            for place, (name, value) in enumerate(arguments.items())
            if value is not None
        ]
        # Often only the first line is shown, and a browser's action says little without its target.
        return f"{call.name} " + (" " if call.name == "browser" else "\n").join(values)
    return f"{call.name} {call.arguments}"


def transcript(events: Iterable[Event]) -> str:
    parts = []
    for event in events:
        if isinstance(event, Replied):
            parts += [event.text, *map(call_text, event.calls)]
        elif isinstance(event, ToolAnswered | Prompted):
            parts.append(event.text + "\n")
    return "\n".join(part for part in parts if part).encode(errors="replace").decode()


def hand_over_note(events: Sequence[Event], words: str, limit: int) -> str:
    """The model's own words, if it had any, and the calls that it made last."""
    calls = [*event.calls for event in events if isinstance(event, Replied)][-RECALLED_CALLS:]
    recalled = [clip_tokens(call_text(call).partition("\n")[0], limit // (3 * RECALLED_CALLS)) for call in calls]
    last_calls = ["Its last calls:", *recalled] if recalled else []
    return "\n".join([clip_tokens(words, limit * 2 // 3), *last_calls]).strip()
