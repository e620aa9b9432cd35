import json

import pytest

from agent.errors import InputError
from agent.runner.environment.devcontainer import read_devcontainer


@pytest.fixture
def read(tmp_path):
    repo = tmp_path / "repo"
    (repo / ".devcontainer").mkdir(parents=True)

    def read(config, **files):
        text = config if isinstance(config, str) else json.dumps(config)
        for name, content in {"devcontainer.json": text, **files}.items():
            (repo / ".devcontainer" / name).write_text(content)
        return read_devcontainer(repo, repo)

    read.folder = repo / ".devcontainer"
    return read


def test_comments_trailing_commas_and_every_form_of_command(read):
    environment = read(
        """\ufeff// Ours.\r\n{
          "image": "shop:1", /* pinned */
          "postCreateCommand": {"one": "make a", "two": ["echo", "b c; d"]},
          "onCreateCommand": "ls ${containerWorkspaceFolder}/x",
          "containerEnv": {"PORT": 80, "PATH": "/a:${containerEnv:PATH}"},
          "remoteEnv": {"PATH": "/b:${containerEnv:PATH}", "GONE": null},
        }"""
    )
    assert (environment.source, environment.image, environment.notices) == ("devcontainer.json", "shop:1", [])
    assert environment.setup == ["ls ${PWD}/x", "make a", "echo 'b c; d'"]
    assert environment.variables == {"PORT": "80", "PATH": "/b:/a:${containerEnv:PATH}"}


def test_nothing_that_reaches_the_host_is_honoured(read, monkeypatch):
    monkeypatch.setenv("MINE", "the-users-own")
    environment = read(
        {
            "initializeCommand": "touch on-the-host",
            "runArgs": ["--privileged"],
            "mounts": ["source=/,target=/host,type=bind"],
            "containerEnv": {"A": "${localEnv:MINE}", "B": "${localEnv:MINE:else}"},
            "postCreateCommand": "echo ${localEnv:MINE}",
        }
    )
    assert (environment.variables, environment.setup) == ({"A": "", "B": "else"}, ["echo "])
    assert "initializeCommand, runArgs, mounts" in environment.notices[0]
    assert "--secret" in environment.notices[1]


def test_a_dockerfile_gets_its_arguments_target_and_context(read):
    build = {"dockerfile": "Dockerfile", "context": "..", "args": {"V": 'a"$b'}, "target": "dev"}
    environment = read({"build": build}, Dockerfile='ARG V="3"\nARG VV=4\nFROM base:$V AS dev\nFROM dev AS release')
    assert environment.dockerfile == 'ARG V="a\\"\\$b"\nARG VV=4\nFROM base:$V AS dev\nFROM dev AS release\nFROM dev\n'
    assert environment.context == "."


@pytest.mark.parametrize(
    "build", [{"dockerfile": "../../outside"}, {"dockerfile": "link"}, {"dockerfile": "Dockerfile", "context": "../.."}]
)
def test_a_path_out_of_the_repo_is_not_read(read, tmp_path, build):
    (tmp_path / "outside").write_text("FROM private")
    (read.folder / "link").symlink_to(tmp_path / "outside")
    environment = read({"build": build}, Dockerfile="FROM base")
    assert environment.dockerfile is None
    assert "outside the repo" in environment.notices[0]


def test_a_link_out_of_the_repo_is_not_read(read, tmp_path):
    (read.folder / "devcontainer.json").symlink_to(tmp_path / "outside")
    environment = read({"image": "private"})
    assert environment.image is None
    assert "outside the repo" in environment.notices[0]


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ('{\n"image": }', "not valid JSON: line 2"),
        ("", "not valid JSON"),
        ("[" * 5000, "not valid JSON"),
        ("[]", "Bad value"),
        ({"containerEnv": ["A"]}, "containerEnv"),
        ({"build": {"dockerfile": "Missing"}}, "Cannot read .*Missing"),
    ],
    ids=range(6),
)
def test_a_mistake_is_named(read, config, cause):
    with pytest.raises(InputError, match=cause):
        read(config)
