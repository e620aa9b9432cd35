"""What each language's manifests say should be installed, and on which image if the default one will not do."""

import json
import re
import shlex
import tomllib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from packaging.specifiers import SpecifierSet

DEFAULT_PYTHON = "3.11.2"
OTHER_PYTHONS = ("3.15", "3.14", "3.13", "3.12", "3.10", "3.9", "3.8")
DEFAULT_NODE = 18
NEWEST_NODE = 26
TEST_GROUPS = ("dev", "test", "tests", "testing")
CHECKER_GROUPS = ("lint", "typing", "typecheck", "typechecks")
REQUIREMENTS = [
    "requirements.txt",
    "requirements/base.txt",
    *(
        name.format(group)
        for group in (*TEST_GROUPS, *CHECKER_GROUPS)
        for name in ("requirements-{}.txt", "requirements_{}.txt", "{}-requirements.txt", "requirements/{}.txt")
    ),
]
NODE_LOCKS = ("pnpm-lock.yaml", "yarn.lock", "package-lock.json", "npm-shrinkwrap.json")
PNPM_BY_LOCK = {"5": "7", "6": "8"}
# Outside the repo, where `git clean` does not reach and no linter wanders in.
TOOLS = {"AGENT_TOOLS": "${stateFolder}/tools"}
VENV = {"VIRTUAL_ENV": "${stateFolder}/venv", "UV_PROJECT_ENVIRONMENT": "${stateFolder}/venv"}


@dataclass(frozen=True)
class Project:
    """One folder of the repo."""

    manifests: Mapping[str, str]
    has_src_layout: bool = False


@dataclass(frozen=True)
class Needs:
    command: str | None
    image: str | None = None
    variables: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Ecosystem:
    name: str
    manifests: tuple[str, ...]
    locks: tuple[str, ...]
    needs: Callable[[Project], Needs | None]
    packages: str
    """The Debian packages that supply it on another language's image."""


def python_needs(project: Project) -> Needs | None:
    pyproject = tomllib.loads(project.manifests.get("pyproject.toml", ""))
    poetry = pyproject.get("tool", {}).get("poetry", {})
    required = pyproject.get("project", {}).get("requires-python") or poetry.get("dependencies", {}).get("python")
    pinned = re.search(r"^\s*(3\.\d+)", project.manifests.get(".python-version", ""), re.MULTILINE)
    image = python_image(pinned[1] if pinned else required)
    extras = [name for name in TEST_GROUPS if name in pyproject.get("project", {}).get("optional-dependencies", {})]
    if "uv.lock" in project.manifests:
        chosen = "".join(f" --extra {name}" for name in extras)
        chosen += "".join(
            f" --group {name}" for name in TEST_GROUPS[1:] if name in pyproject.get("dependency-groups", {})
        )
        install = f'pip install --target "$AGENT_TOOLS" uv && uv sync --frozen{chosen} && uv pip install pip pytest'
    elif "poetry.lock" in project.manifests or poetry:
        install = (
            'python3 -m venv "$AGENT_TOOLS/poetry" && "$AGENT_TOOLS/poetry/bin/pip" install poetry && '
            f'"$AGENT_TOOLS/poetry/bin/poetry" install --no-interaction{"".join(f" -E {name}" for name in extras)} && '
            "pip install pytest"
        )
    elif arguments := pip_arguments(project, pyproject, extras):
        install = f"pip install {shlex.join([*arguments, 'pytest'])}"
    else:
        return Needs(None, image) if image else None
    # A half-made virtualenv would hide the packages that the image has.
    command = f'python3 -m venv "$VIRTUAL_ENV" && {install} || {{ rm -rf "$VIRTUAL_ENV"; exit 1; }}'
    return Needs(command, image, VENV | TOOLS)


def pip_arguments(project: Project, pyproject: dict[str, Any], extras: list[str]) -> list[str]:
    def counts(line: str) -> bool:
        return line.partition("#")[0].strip() not in ("", "pytest")

    files = [name for name in REQUIREMENTS if any(map(counts, project.manifests.get(name, "").splitlines()))]
    table = pyproject.get("project", {})
    own = table.get("dependencies", []) + [*table["optional-dependencies"][name] for name in extras]
    own = list(filter(counts, own))
    scripts = project.manifests.get("setup.py", "") + project.manifests.get("setup.cfg", "")
    is_package = "build-system" in pyproject or "setup.py" in project.manifests
    declares_more = "install_requires" in scripts or "dependencies" in table.get("dynamic", [])
    if (is_package and (own or declares_more)) or (project.has_src_layout and (is_package or table)):
        own = ["-e", f".[{','.join(extras)}]" if extras else "."]
    grouped = filter(counts, group_requirements(pyproject.get("dependency-groups", {})))
    return [*(word for name in files for word in ("-r", name)), *own, *grouped]


def group_requirements(groups: dict[str, list[Any]]) -> list[str]:
    names, requirements = list(TEST_GROUPS), []
    for name in names:
        for entry in groups.get(name, []):
            if isinstance(entry, str):
                requirements.append(entry)
            elif entry["include-group"] not in names:
                names.append(entry["include-group"])
    return list(dict.fromkeys(requirements))


def python_image(required: str | None) -> str | None:
    # Poetry's spellings: ^3.12, ~3.12, 3.12.* and *.
    standard = re.sub(r"^~?(\d+\.\d+)[.\d*]*$", r"==\1.*", (required or "").replace("^", ">=").removeprefix("*"))
    if DEFAULT_PYTHON in (wanted := SpecifierSet(standard)):
        return None
    return next((f"python:{version}" for version in OTHER_PYTHONS if f"{version}.99" in wanted), None)


def node_needs(project: Project) -> Needs | None:
    manifests = project.manifests
    if "package.json" not in manifests:
        return None
    package = json.loads(manifests["package.json"])
    image = node_image(manifests)
    has_dependencies = any(package.get(key) for key in ("dependencies", "devDependencies", "workspaces"))
    if not has_dependencies and "pnpm-workspace.yaml" not in manifests:
        return Needs(None, image) if image else None

    named = re.match(r"(npm|pnpm|yarn)@(\d+\.\d+\.\d+)", package.get("packageManager", ""))
    lock = next((name for name in NODE_LOCKS if name in manifests), "")
    manager = named[1] if named else next((name for name in ("pnpm", "yarn") if lock.startswith(name)), "npm")
    if manager == "npm":
        locked = any(name in manifests for name in NODE_LOCKS[2:])
        return Needs(f"npm {'ci' if locked else 'install --no-package-lock'} --no-audit --no-fund", image)
    if manager == "pnpm":
        lock_format = re.search(r"lockfileVersion: *'?(\d+)", manifests.get("pnpm-lock.yaml", ""))
        tool = f"pnpm@{named[2] if named else PNPM_BY_LOCK.get(lock_format[1] if lock_format else '', '10')}"
        flag = "--frozen-lockfile" if lock_format else "--no-lockfile"
    else:
        version = named[2] if named else "4" if "__metadata:" in manifests.get("yarn.lock", "") else "1"
        is_classic = version.partition(".")[0] == "1"
        tool = f"yarn@{version}" if is_classic else f"@yarnpkg/cli-dist@{version}"
        flag = "--frozen-lockfile" if is_classic else "--immutable"
    return Needs(f'npm install --global --prefix "$AGENT_TOOLS" {tool} && {manager} install {flag}', image, TOOLS)


def node_image(manifests: Mapping[str, str]) -> str | None:
    if pinned := re.match(r"\s*v?(\d+)", manifests.get(".nvmrc") or manifests.get(".node-version", "")):
        return None if int(pinned[1]) == DEFAULT_NODE else f"node:{pinned[1]}"

    def oldest(text: str) -> int:
        """The oldest major version that every `engines` entry in the text accepts."""
        ranges = re.findall(r"""engines"?:\s*\{[^{}]{0,200}?\bnode"?:\s*["']?([^"'},]*)""", text)
        majors = (re.findall(r"(?:^|\|\|)[\s>=^~v]*(\d+)", versions) for versions in ranges)
        return max((min(map(int, found)) for found in majors if found), default=0)

    if (own := oldest(manifests["package.json"])) > DEFAULT_NODE:
        return f"node:{own}"
    locked = max(oldest(manifests.get(name, "")) for name in NODE_LOCKS)
    return f"node:{max(locked, NEWEST_NODE)}" if locked > DEFAULT_NODE else None


def go_needs(project: Project) -> Needs | None:
    if (module := project.manifests.get("go.mod")) is None:
        return None
    version = re.search(r"^go\s+(1\.\d+)", module, re.MULTILINE)
    has_dependencies = re.search(r"^require\b", module, re.MULTILINE)
    return Needs("go mod download" if has_dependencies else None, f"golang:{version[1] if version else 1}")


def rust_needs(project: Project) -> Needs | None:
    manifests = project.manifests
    if "Cargo.toml" not in manifests:
        return None
    toolchain = manifests.get("rust-toolchain.toml") or manifests.get("rust-toolchain", "")
    version = re.search(r"""^(?:channel\s*=\s*["'])?(1\.\d+(?:\.\d+)?)""", toolchain, re.MULTILINE)
    has_dependencies = toolchain or re.search(
        r"dependencies\]\s*[^\s\[]|dependencies\.|\[workspace", manifests["Cargo.toml"]
    )
    command = "cargo fetch --locked" if "Cargo.lock" in manifests else "cargo fetch"
    return Needs(command if has_dependencies else None, f"rust:{version[1] if version else 1}")


# The first to ask for an image gets it, so those that Debian supplies worst come first.
ECOSYSTEMS = (
    Ecosystem("Rust", ("Cargo.toml", "rust-toolchain", "rust-toolchain.toml"), ("Cargo.lock",), rust_needs, "cargo"),
    Ecosystem("Go", ("go.mod",), (), go_needs, "golang"),
    Ecosystem(
        "Node", ("package.json", "pnpm-workspace.yaml", ".nvmrc", ".node-version"), NODE_LOCKS, node_needs, "nodejs npm"
    ),
    Ecosystem(
        "Python",
        ("pyproject.toml", "setup.py", "setup.cfg", ".python-version", *REQUIREMENTS),
        ("uv.lock", "poetry.lock"),
        python_needs,
        "python3-dev python3-venv",
    ),
)
