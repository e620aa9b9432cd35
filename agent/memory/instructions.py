"""A repo's AGENTS.md files."""

from pathlib import Path

from agent.errors import InputError
from agent.files import read_text
from agent.memory.links import link_notice

NAMES = ("AGENTS.override.md", "AGENTS.md")
LARGEST = 32 * 1024


def read_instructions(root: Path, subfolder: str) -> tuple[str, list[str]]:
    """The text of one file a folder, from `root` down to `subfolder`, and what the user should be told."""
    sections: list[str] = []
    notices: list[str] = []
    room = LARGEST
    for folder in [*reversed(Path(subfolder).parents), Path(subfolder)]:
        if found := first_readable(root, folder, notices):
            name, text = found
            whole = (f"From {name}:\n{text}" if folder.parts else text).encode()
            if len(whole) > room:
                notices.append(f"{name} was cut short: instructions may take {LARGEST // 1024} KiB in all.")
            sections.append(whole[:room].decode(errors="ignore"))
            room = max(0, room - len(whole))
    return "\n\n".join(filter(None, sections)), notices


def first_readable(root: Path, folder: Path, notices: list[str]) -> tuple[str, str] | None:
    for name in ((folder / name).as_posix() for name in NAMES):
        path = root / name
        if notice := link_notice(path, root, name):
            notices.append(notice)
        elif path.is_file():
            try:
                if text := read_text(path).strip():
                    return name, text
            except InputError as error:
                notices.append(f"{name} was not read: {error}")
    return None
