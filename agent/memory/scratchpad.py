"""The scratchpad layer: notes and files that the agent chose to keep. The host holds them, the sandbox gets copies."""

import hashlib
import re
from collections.abc import Mapping
from pathlib import Path

from agent.llm import clip_tokens
from agent.records import Note

MOST_NOTES = 30
LONGEST_TEXT = 20_000
MOST_BYTES = 20_000_000
SHORT_NOTE_TOKENS = 150


def why_refused(notes: Mapping[str, Note], note: Note) -> str | None:
    others = [other for other in notes.values() if other.name != note.name]
    if len(others) >= MOST_NOTES:
        return f"The scratchpad is full ({MOST_NOTES} entries). `forget` one first."
    if len(note.text) > LONGEST_TEXT:
        return f"A note holds at most {LONGEST_TEXT} characters. Shorten it, or keep it as a file."
    if sum(other.size for other in others) + note.size > MOST_BYTES:
        return f"The scratchpad holds at most {MOST_BYTES // 1_000_000} MB of files. `forget` some first."
    return None


def keep_file(folder: Path, data: bytes) -> str:
    """Named by content, so that a rewind finds the version that it remembers."""
    name = hashlib.sha256(data).hexdigest()[:24]
    folder.mkdir(parents=True, exist_ok=True)
    (folder / name).write_bytes(data)
    return name


def file_name(name: str) -> str:
    return re.sub(r"[^\w.-]|^\.", "_", name)


def contents(note: Note, folder: Path) -> bytes:
    return (folder / note.file).read_bytes() if note.file else note.text.encode()


def render_notes(notes: Mapping[str, Note], share: int, sandbox_folder: str) -> str:
    lines = []
    for note in notes.values():
        text = clip_tokens(note.text, min(SHORT_NOTE_TOKENS, share // len(notes)))
        whole = not note.file and text == note.text
        lines.append(f"- {note.name}: {text}" + ("" if whole else f" (in {sandbox_folder}/{file_name(note.name)})"))
    return "\n".join(lines)
