"""The jobs: a repo made from Python's standard library, and the turns that the model takes in it."""

import importlib
import pydoc
import random
import re
import socket
import sysconfig
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

LINES = 80
LOG_BYTES = 40_000
LOGS = 10
TICKET = "Go through the modules under src/ and the test runs, and find where errors are handled inconsistently."


@dataclass(frozen=True)
class Turn:
    """A shell command, with the same action for an agent that has a tool made for it."""

    kind: str
    path: str
    command: str
    expected: str = ""
    """Each word of it must come back, which shows that the agent really did the work."""
    edit: tuple[str, str] | None = None
    browser: dict[str, str] | None = None


@dataclass(frozen=True)
class Job:
    files: dict[str, str]
    steps: list[list[Turn]]
    check: str = "test -f {path}"

    @cached_property
    def turns(self) -> list[Turn]:
        return [turn for step in self.steps for turn in step]


@cache
def sources() -> dict[str, str]:
    library = sorted(Path(sysconfig.get_path("stdlib")).glob("[a-z]*.py"))
    texts = {f"src/{path.name}": path.read_text(encoding="utf-8") for path in library}
    return {path: text for path, text in texts.items() if text.count("\n") >= 4 * LINES}


def reading(turns: int, step_length: int = 10) -> Job:
    """Each turn reads 80 lines that no other turn reads, and every tenth prints a 40 kB test log."""
    windows = [(path, first) for path, text in sources().items() for first in range(0, text.count("\n") - LINES, LINES)]
    random.Random(0).shuffle(windows)
    logs = {f"logs/run-{number}.txt": _test_log(number) for number in range(LOGS)}
    played = []
    for number in range(turns):
        if number % 10 == 9:
            path = f"logs/run-{number // 10 % LOGS}.txt"
            played.append(Turn("log", path, f"cat {path}", logs[path].rpartition("%]")[2]))
        else:
            path, first = windows.pop()
            played.append(_read(path, sources()[path], first))
    return Job(sources() | logs, _in_steps(played, step_length))


def editing(turns: int) -> Job:
    """Rounds of one read, three edits and a test run, in steps of two rounds. The tests count the edits."""
    files = {path: text for path, text in sources().items() if len(_signatures(text)) >= 3}
    played, edits = [], 0
    for path in list(files)[: turns // 5]:
        lines = files[path].split("\n")
        played.append(_read(path, files[path], max(0, lines.index(_signatures(files[path])[0]) - 5)))
        for old in _signatures(files[path])[:3]:
            command = f"sed -i 's/^{old}$/{old}  # audited/' {path}"
            played.append(Turn("edit", path, command, edit=(old, f"{old}  # audited")))
            edits += 1
        played.append(Turn("test", path, "python3 -m unittest -v test_audit", f"audited_{edits}_functions"))
    extras = {"test_audit.py": AUDIT_TEST, ".gitignore": "__pycache__/\n"}
    return Job(files | extras, _in_steps(played, 10), "grep -q '# audited' {path}")


AUDIT_TEST = """\
import unittest
from pathlib import Path

TEXTS = {path: path.read_text(encoding="utf-8") for path in sorted(Path("src").glob("*.py"))}


class Audit(unittest.TestCase):
    def test_only_functions_are_audited(self):
        for text in TEXTS.values():
            self.assertEqual(text.count("# audited"), text.count("):  # audited"))

    def test_count(self):
        print(f"audited_{sum(text.count('# audited') for text in TEXTS.values())}_functions")
"""


DOCUMENTED = ("base64", "gettext", "calendar", "csv", "fnmatch", "glob", "gzip", "heapq", "shlex", "textwrap")


def browsing(turns: int) -> Job:
    """Serves pydoc's pages for some modules, then opens each and searches it."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    site, files, played = f"http://127.0.0.1:{port}", {".gitignore": "server.pid\n"}, []
    for number in range(turns // 2 - 1):
        module = importlib.import_module(DOCUMENTED[number % len(DOCUMENTED)])
        name, url = module.__name__, f"{site}/page-{number}.html"
        path, last = f"site/page-{number}.html", max(getattr(module, "__all__", [name]))
        files[path] = pydoc.html.page(name, pydoc.html.docmodule(module)).replace("\0", "")  # or curl balks
        played.append(Turn("open", path, f"curl -s {url}", name, browser={"action": "open", "url": url}))
        search = f"curl -s {url} | grep {last}"
        played.append(Turn("find", path, search, last, browser={"action": "find", "text": last}))
    start = (
        f"(timeout 900 python3 -m http.server {port} -b 127.0.0.1 -d site >/dev/null 2>&1 & echo $! >server.pid); "
        f"until curl -s -o /dev/null {site}; do sleep 0.05; done"
    )
    first, last_turn = Turn("serve", played[0].path, start), Turn("serve", played[0].path, "kill $(cat server.pid)")
    return Job(files, _in_steps([first, *played, last_turn], 10))


JOBS: dict[str, Callable[[int], Job]] = {
    "reading": reading,
    "many short steps": lambda turns: reading(turns, 2),
    "three long steps": lambda turns: reading(turns, turns // 3),
    "edits and tests": editing,
    "browsing": browsing,
}


def _in_steps(turns: list[Turn], length: int) -> list[list[Turn]]:
    return [turns[first : first + length] for first in range(0, len(turns), length)]


def _read(path: str, text: str, first: int) -> Turn:
    lines = text.split("\n")[first : first + LINES]
    return Turn("read", path, f"sed -n {first + 1},{first + LINES}p {path}", "\n".join(lines))


def _signatures(text: str) -> list[str]:
    return [line for line in re.findall(r"^ *def \w+\([\w, =]*\):$", text, re.MULTILINE) if text.count(line) == 1]


def _test_log(seed: int) -> str:
    """As `pytest -v` prints it, with one failure in the middle."""
    tests = [
        f"tests/test_{Path(path).name}::test_{name}"
        for path, text in sources().items()
        for name in sorted(set(re.findall(r"def ([a-z]\w+)", text)))
    ]
    tests = tests[seed * 100 :][: LOG_BYTES // 80]
    failed = tests[len(tests) // 2]
    lines = [
        f"{test} {'FAILED' if test == failed else 'PASSED'}".ljust(72) + f" [{100 * place // len(tests):3}%]"
        for place, test in enumerate(tests, 1)
    ]
    ending = [f"FAILED {failed} - AssertionError: assert 3 == 4", f"1 failed, {len(tests) - 1} passed in 1{seed}.27s"]
    return "\n".join(lines + ending) + "\n"
