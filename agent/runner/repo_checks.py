"""Finds the repo's own test, lint and type commands in its manifests."""

import json
import posixpath
import re
import shlex
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Literal

from agent.records import Check
from agent.workspace import Origin

Kind = Literal["tests", "lint", "types"]
PYTHON = [".py", ".pyi", ".toml", ".cfg", ".ini"]
SCRIPT = [".js", ".jsx", ".mjs", ".cjs", ".ts", ".tsx", ".mts", ".vue", ".svelte", ".json"]
TASKS: dict[Kind, tuple[str, ...]] = {
    "tests": ("test",),
    "lint": ("lint",),
    "types": ("typecheck", "type-check", "types", "mypy"),
}
PYTHON_CONFIGS = ("pyproject.toml", "setup.cfg", "tox.ini")
MANIFESTS = (*PYTHON_CONFIGS, "Makefile", "package.json")
PYTHON_TEST = re.compile(r"(^|/)(test_[^/]*|[^/]*_test)\.py$")
PROSE = (".md", ".rst", ".adoc", "LICENSE", "CHANGELOG", "README")


async def find_repo_checks(origin: Origin, commit: str, subfolder: str, here: list[str]) -> list[Check]:
    prefix = posixpath.join(subfolder, "")
    tests = [path for path in here if PYTHON_TEST.search(path)]
    wanted = [prefix + path for path in (*MANIFESTS, *tests[:5]) if path in here]
    contents = await origin.read(commit, wanted) if wanted else {}
    texts = {path.removeprefix(prefix): data.decode(errors="replace") for path, data in contents.items()}
    made = list(_make(texts.get("Makefile", "")))
    found = [*_python(set(here), tests, texts), *_node(set(here), texts), *_compiled(set(here))]
    # A make target is how the repo's own people run that kind of check.
    return made + [check for check in found if check.kind not in {target.kind for target in made}]


def bears_on(check: Check, paths: list[str]) -> bool:
    if check.source == "declared":
        return bool(paths)
    if check.suffixes:
        return any(path.endswith(tuple(check.suffixes)) for path in paths)
    return any(not path.endswith(PROSE) for path in paths)


def _check(kind: Kind, command: str, suffixes: list[str]) -> Check:
    # Tests read templates and data too, so any change but prose bears on them.
    return Check(command=command, source="detected", kind=kind, suffixes=[] if kind == "tests" else suffixes)


def _make(makefile: str) -> Iterator[Check]:
    targets = set(re.findall(r"^([\w-]+)\s*:(?!=)", makefile, re.MULTILINE))
    for kind, names in TASKS.items():
        yield from [_check(kind, f"make {name}", []) for name in names if name in targets][:1]


def _python(files: set[str], tests: list[str], texts: Mapping[str, str]) -> Iterator[Check]:
    config = "\n".join(texts.get(name, "") for name in PYTHON_CONFIGS)
    samples = [texts[path] for path in tests if path in texts]
    plain_unittest = all("unittest" in text and "pytest" not in text for text in samples) and "pytest" not in config
    if tests and plain_unittest and not files & {"pytest.ini", "conftest.py"}:
        folder = posixpath.commonpath([posixpath.dirname(path) for path in tests])
        start = f" discover -s {shlex.quote(folder)}" if folder and f"{folder}/__init__.py" not in files else ""
        yield _check("tests", f"python3 -m unittest{start}", PYTHON)
    elif tests:
        yield _check("tests", "python3 -m pytest -q", PYTHON)
    if "[tool.ruff" in config or files & {"ruff.toml", ".ruff.toml"}:
        yield _check("lint", "ruff check --no-fix --output-format=concise .", PYTHON)
    elif "[flake8]" in config or ".flake8" in files:
        yield _check("lint", "flake8", PYTHON)
    if re.search(r"\[(tool\.)?mypy\]", config) or files & {"mypy.ini", ".mypy.ini"}:
        names_targets = re.search(r"mypy\][^\[]*^(files|packages)\s*=", config, re.MULTILINE)
        yield _check("types", "mypy" if names_targets else "mypy .", PYTHON)


def _node(files: set[str], texts: Mapping[str, str]) -> Iterator[Check]:
    scripts = {}
    with suppress(ValueError, KeyError, TypeError):
        scripts = dict(json.loads(texts["package.json"].removeprefix("\ufeff"))["scripts"])
    manager = "pnpm" if "pnpm-lock.yaml" in files else "yarn" if "yarn.lock" in files else "npm"
    for kind, names in TASKS.items():
        usable = [name for name in names if name in scripts and "no test specified" not in str(scripts[name])]
        yield from [_check(kind, f"{manager} run {name}", SCRIPT) for name in usable][:1]


def _compiled(files: set[str]) -> Iterator[Check]:
    if "go.mod" in files:
        yield _check("tests", "go test ./...", [])
        yield _check("lint", "go vet ./...", [".go"])
    if "Cargo.toml" in files:
        yield _check("tests", "cargo test", [])
