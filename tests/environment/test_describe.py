import pytest

from tests.support.repos import make_repo

MANIFEST = {"requirements.txt": "tiny\n"}
DEVCONTAINER = {".devcontainer.json": '{"image": "dev:1", "postCreateCommand": "make dev"}'}
OURS = {"agent.toml": 'setup = " make ours "'}
SERVICE = {"agent.toml": '[services.db]\ncommand = "db"\nready = "true"'}


@pytest.mark.parametrize(
    ("files", "flags", "source", "image", "setup"),
    [
        ({"a.py": ""}, {}, "default", None, []),
        (MANIFEST, {"image": "mine:1"}, "user", "mine:1", []),
        (MANIFEST, {"setup": []}, "user", None, []),
        (MANIFEST, {"network": "none"}, "default", None, []),
        (MANIFEST | {"agent.toml": "setup = []"}, {}, "agent.toml", None, []),
        (MANIFEST | OURS, {}, "agent.toml", None, ["make ours"]),
        (OURS, {"image": "mine:1"}, "agent.toml", "mine:1", ["make ours"]),
        (OURS, {"setup": ["make mine"]}, "user", None, ["make mine"]),
        (MANIFEST | DEVCONTAINER, {}, "devcontainer.json", "dev:1", ["make dev"]),
        (DEVCONTAINER, {"setup": ["make mine"]}, "user", "dev:1", ["make mine"]),
        (DEVCONTAINER, {"image": "mine:1"}, "user", "mine:1", []),
        (DEVCONTAINER, {"sandbox": "bubblewrap"}, "devcontainer.json", None, ["make dev"]),
        (SERVICE, {"image": "mine:1"}, "agent.toml", "mine:1", []),
    ],
)
async def test_the_user_outranks_the_repo_and_the_repo_a_proposal(
    describe, tmp_path, files, flags, source, image, setup
):
    environment = (await describe(make_repo(tmp_path / "repo", files), **flags)).environment
    assert (environment.source, environment.image, environment.setup) == (source, image, setup)


async def test_a_proposal_comes_from_the_files_that_the_sandbox_gets(describe, tmp_path):
    repo = make_repo(tmp_path / "repo", {"package.json": b'\xef\xbb\xbf{"dependencies": {"a": "1"}}\r\n'})
    (repo / "package-lock.json").write_text("{}")
    environment = (await describe(repo)).environment
    assert environment.source == "proposed"
    assert environment.setup[0].startswith("npm install")
