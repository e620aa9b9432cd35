"""The ticket, as text."""

import re
import textwrap

from agent.errors import InputError

LARGEST_TICKET = 250_000


def clean_ticket(text: str, name: str = "The ticket") -> str:
    ticket = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n").strip()
    ticket = ticket.encode(errors="replace").decode()
    if not ticket:
        raise InputError(f"{name} is empty. Write what you want done.")
    if len(ticket) > LARGEST_TICKET:
        raise InputError(f"{name} is larger than {LARGEST_TICKET // 1000} kB. Shorten it.")
    return ticket


def title_of(text: str, width: int = 72) -> str:
    line = next((line for line in text.splitlines() if any(map(str.isalnum, line))), text).lstrip("# ")
    words = " ".join(line[: 4 * width].split())
    return words if len(words) <= width else textwrap.wrap(words, width - 1)[0] + "…"


def commit_message(goal: str, summary: str) -> str:
    """A goal too long for the subject gives it its first clause, and stands in the body."""
    if not (subject := title_of(goal)).endswith("…"):
        return f"{subject}\n\n{summary}"
    clause = re.match(r"(.{20,}?)(?:[.,:;] | \()", subject)
    return f"{clause[1] if clause else subject}\n\n{title_of(goal, 500)}\n\n{summary}"
