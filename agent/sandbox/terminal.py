"""Turns what a program wrote for a terminal into the text that a person would be left looking at."""

import re

NOISE = re.compile("[\x00-\x08\x0b\r\x0e-\x1f\x7f\ud800-\udfff]")
TO_LINE_START = re.compile(r"\x1b\[(?:[01]?G|\d{3,}D)")
CURSOR_UP = re.compile(r"\x1b\[(\d{0,4})[AF]")
ESCAPE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[ -/]*[0-~])|[\x07\x0e\x0f]")


def clean(text: str) -> str:
    """Without colour or overwritten progress frames, and with U+FFFD for whatever is not text."""
    if not NOISE.search(text):
        return text
    lines = [""]
    for index, piece in enumerate(CURSOR_UP.split(TO_LINE_START.sub("\r", text))):
        if index % 2:
            lines[-1 - max(1, int(piece or 1)) :] = [""]
        else:
            first, *rest = ESCAPE.sub("", piece).split("\n")
            lines[-1] += first
            lines += rest
    return NOISE.sub("\ufffd", "\n".join(map(last_frame, lines)))


def last_frame(line: str) -> str:
    if "\r" in line:
        line = next((frame for frame in reversed(line.split("\r")) if frame.strip()), "")
    if "\b" not in line:
        return line
    kept: list[str] = []
    for character in line:
        if character == "\b":
            del kept[-1:]
        else:
            kept.append(character)
    return "".join(kept)
