"""Reading a script, and what can be told about it without running it."""

import ast
import re
from collections.abc import Iterator
from pathlib import Path

from agent.errors import InputError
from agent.files import read_text
from agent.workflow.events import ScriptRead

UNSTEADY = {
    "the clock": r"time\.(\w*time|monotonic|perf_counter)\w*|datetime\..*\b(now|utcnow|today)",
    "random numbers": r"(numpy\.)?random\.(?!seed|Random)\w+|secrets\.\w+|uuid\.uuid[1467]|os\.urandom|tempfile\.\w+",
    "the environment": r"os\.(environ|getenv|getpid|uname)|socket\.gethostname|getpass\.getuser",
    "the network": r"(requests|httpx|aiohttp|urllib\.request)\.\w+",
    "files in no fixed order, unless sorted": r"os\.(listdir|scandir|walk)|glob\.i?glob|.*\.(iterdir|r?glob)",
}


def read_script(path: Path) -> ScriptRead:
    return examined(read_text(path), path)


def examined(source: str, path: Path) -> ScriptRead:
    if not source.strip():
        raise InputError(f"{path} is empty. See docs/workflows.md for what a script looks like.")
    try:
        tree = ast.parse(source, path.name)
        compile(tree, path.name, "exec", dont_inherit=True)
    except SyntaxError as error:
        raise InputError(f"{path}, line {error.lineno}, is not valid Python: {error.msg}.") from None
    except RecursionError, MemoryError:
        raise InputError(f"{path} nests too deeply for Python. Flatten it.") from None
    warnings = [
        f"{path.name}, line {line}, reads {what} ({name}). A prompt that depends on it is paid for again on resume."
        for line, name, what in sorted(set(_unsteady_reads(tree)))
    ]
    return ScriptRead(path=str(path), source=source, warnings=warnings)


def _unsteady_reads(tree: ast.Module) -> Iterator[tuple[int, str, str]]:
    nodes = list(ast.walk(tree))
    imported: dict[str, str] = {}
    for node in nodes:
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            imported |= {alias.asname or alias.name: prefix + alias.name for alias in node.names}
    in_order = [node for node in nodes if isinstance(node, ast.Call) and ast.unparse(node.func) == "sorted"]
    sorted_nodes = {*ast.walk(call) for call in in_order}
    for node in nodes:
        if isinstance(node, ast.Name | ast.Attribute):
            first, dot, rest = ast.unparse(node).partition(".")
            name = imported.get(first, f"?{first}") + dot + rest
            for what, pattern in UNSTEADY.items():
                if re.fullmatch(pattern, name) and not (what.endswith("sorted") and node in sorted_nodes):
                    yield node.lineno, name.removeprefix("?"), what
