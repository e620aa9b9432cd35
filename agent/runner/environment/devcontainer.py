"""The parts of a devcontainer.json that concern the container. Whatever reaches the host is left out."""

import os
import re
import shlex
from pathlib import Path

import json5
from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic.alias_generators import to_camel

from agent.errors import InputError, explain
from agent.files import read_text, stays_inside
from agent.records import Environment

LARGEST = 100_000
PLACES = (".devcontainer/devcontainer.json", ".devcontainer.json", ".devcontainer/*/devcontainer.json")
REACHES_THE_HOST = ("initializeCommand", "runArgs", "mounts", "workspaceMount", "privileged", "capAdd", "securityOpt")
NOT_SUPPORTED = ("features", "dockerComposeFile", "postStartCommand")
HOST_VARIABLE = re.compile(r"\$\{(?:localEnv|env):[^:}]*(?::([^}]*))?\}")
WORKSPACE = re.compile(r"\$\{(?:container|local)WorkspaceFolder\}")

Command = str | list[str] | dict[str, str | list[str]] | None


class Section(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, extra="allow", coerce_numbers_to_str=True, defer_build=True)


class Build(Section):
    dockerfile: str | None = None
    context: str | None = None
    args: dict[str, str] = {}
    target: str | None = None


class DevContainer(Section):
    image: str | None = None
    build: Build | None = None
    docker_file: str | None = None
    context: str = "."
    container_env: dict[str, str] = {}
    remote_env: dict[str, str | None] = {}
    on_create_command: Command = None
    update_content_command: Command = None
    post_create_command: Command = None


def read_devcontainer(folder: Path, root: Path) -> Environment | None:
    """`folder` holds it, and nothing outside `root` is read. The build context is given relative to `root`."""
    path = next((path for place in PLACES for path in sorted(folder.glob(place))), None)
    if path is None:
        return None
    name = path.relative_to(root)
    if not stays_inside(path, root):
        return Environment(notices=[f"{name} links to a file outside the repo, so it was not read."])
    config = parse(path)

    notices = []
    for keys, reason in ((REACHES_THE_HOST, "it reaches your machine"), (NOT_SUPPORTED, "it is not supported")):
        if found := [key for key in keys if (config.model_extra or {}).get(key)]:
            notices.append(f"{name}: left out {', '.join(found)}, as {reason}.")
    if HOST_VARIABLE.search(config.model_dump_json(exclude=set(config.model_extra or {}))):
        notices.append(f"{name}: your variables stay out of ${{localEnv:...}}. Pass one in with --secret.")

    build = config.build or Build()
    dockerfile = context = None
    if named := build.dockerfile or config.docker_file:
        source, context_folder = path.parent / named, path.parent / (build.context or config.context)
        if stays_inside(source, root) and stays_inside(context_folder, root):
            dockerfile = with_build_options(read_text(source), build)
            context = Path(os.path.relpath(context_folder.resolve(), root.resolve())).as_posix()
        else:
            notices.append(f"{name} points to a Dockerfile or a context outside the repo, so it was not read.")

    variables: dict[str, str] = {}
    for variable, value in [*config.container_env.items(), *config.remote_env.items()]:
        if value is not None:
            # remoteEnv builds on containerEnv.
            earlier = f"${{containerEnv:{variable}}}"
            variables[variable] = without_host(value).replace(earlier, variables.get(variable, earlier))
    stages = (config.on_create_command, config.update_content_command, config.post_create_command)
    return Environment(
        source="devcontainer.json",
        image=None if named else without_host(config.image or "") or None,
        dockerfile=dockerfile,
        context=context,
        variables=variables,
        setup=[*shell_lines(stage) for stage in stages],
        notices=notices,
    )


def parse(path: Path) -> DevContainer:
    fix = "Mend it, or name an image with --image."
    try:
        return DevContainer.model_validate(json5.loads(read_text(path, LARGEST)))
    except ValidationError as error:
        raise InputError(f"Bad value in {path}: {explain(error)}. {fix}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {str(error).replace('<string>:', 'line ')}. {fix}") from None


def without_host(text: str) -> str:
    return HOST_VARIABLE.sub(lambda match: match[1] or "", text)


def shell_lines(command: Command) -> list[str]:
    if isinstance(command, dict):
        return [*shell_lines(part) for part in command.values()]
    if isinstance(command, list):
        command = shlex.join(WORKSPACE.sub(".", without_host(word)) for word in command)
    line = WORKSPACE.sub("${PWD}", without_host(command or ""))
    line = re.sub(r"\$\{containerEnv:(\w+)(?::([^}]*))?\}", r"${\1:-\2}", line)
    return [line] if line.strip() else []


def with_build_options(dockerfile: str, build: Build) -> str:
    """Writes the arguments and the target into the text, which is then all that names the image."""

    def declare(match: re.Match[str]) -> str:
        if match[2] not in build.args:
            return match[0]
        value = re.sub(r'(["\\$])', r"\\\1", without_host(build.args[match[2]])).replace("\n", " ")
        return f'{match[1]}{match[2]}="{value}"'

    declaration = r"""^([ \t]*ARG[ \t]+)(\w+)(?:=(?:"[^"\n]*"|'[^'\n]*'|\S*))?"""
    dockerfile = re.sub(declaration, declare, dockerfile, flags=re.MULTILINE | re.IGNORECASE)
    return f"{dockerfile}\nFROM {build.target}\n" if build.target else dockerfile
