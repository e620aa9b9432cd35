import json

import pytest

from agent.runner.environment.proposal import manifest_paths, propose

BUILD = '[build-system]\nrequires = ["hatchling"]\n'
NODE = json.dumps({"dependencies": {"left": "1"}})


def proposal(files, subfolder=""):
    return propose(list(files), {path: files[path] for path in manifest_paths(list(files), subfolder)}, subfolder)


def package(**fields):
    return json.dumps({"dependencies": {"left": "1"}, **fields})


@pytest.mark.parametrize(
    "files",
    [
        {"app.py": ""},
        {"requirements.txt": "# none yet\n\npytest\n"},
        {"pyproject.toml": "[tool.ruff]\nline-length = 100"},
        {"pyproject.toml": BUILD + '[project]\nrequires-python = ">=3.9"\ndependencies = []'},
        {"pyproject.toml": '[project]\n[project.optional-dependencies]\ndev = ["pytest"]'},
        {"package.json": '{"scripts": {"test": "node --test"}, "engines": {"node": ">=16"}}'},
        {"docs/requirements.txt": "sphinx", "examples/package.json": NODE},
    ],
)
def test_a_repo_with_nothing_to_install_gets_the_default(files):
    assert proposal(files).model_dump(exclude_defaults=True) == {}


@pytest.mark.parametrize(
    ("files", "command"),
    [
        ({"requirements.txt": "a", "requirements-dev.txt": "b"}, "install -r requirements.txt -r requirements-dev.txt"),
        ({"pyproject.toml": "[project]\ndependencies = [\"a>=1; os_name=='posix'\"]"}, "pip install 'a>=1; os_name"),
        ({"pyproject.toml": BUILD + '[project.optional-dependencies]\ntest = ["a"]\ngpu = ["b"]'}, "-e '.[test]'"),
        ({"pyproject.toml": BUILD + '[project]\nname = "a"', "src/a/__init__.py": ""}, "pip install -e . pytest"),
        ({"requirements/testing.txt": "a", "requirements/typechecks.txt": "mypy"}, "-r requirements/typechecks.txt"),
        ({"setup.py": "setup(install_requires=['a'])"}, "pip install -e . pytest"),
        (
            {"pyproject.toml": '[dependency-groups]\ndev = ["a", {include-group = "lint"}]\nlint = ["b"]\nx = ["c"]'},
            "pip install a b pytest",
        ),
        ({"pyproject.toml": '[dependency-groups]\ntest = ["a"]', "uv.lock": ""}, "uv sync --frozen --group test &&"),
        ({"pyproject.toml": '[tool.poetry.dependencies]\npython = "^3.10"'}, 'poetry" install --no-interaction'),
        ({"package.json": NODE}, "npm install --no-package-lock"),
        ({"package.json": NODE, "package-lock.json": "{}"}, "npm ci"),
        ({"package.json": NODE, "pnpm-lock.yaml": "lockfileVersion: '6.0'"}, "pnpm@8 && pnpm install --frozen-lock"),
        ({"package.json": package(packageManager="pnpm@9.1.0+sha1.ab")}, "pnpm@9.1.0 && pnpm install --no-lockfile"),
        ({"package.json": package(packageManager="npm@10.0.0; id")}, "npm install --no-package-lock"),
        ({"package.json": NODE, "yarn.lock": "# yarn lockfile v1"}, "yarn@1 && yarn install --frozen-lockfile"),
        ({"package.json": NODE, "yarn.lock": "__metadata:\n"}, "cli-dist@4 && yarn install --immutable"),
        ({"frontend/package.json": NODE}, "cd ./frontend || exit; npm install"),
    ],
)
def test_the_default_image_is_set_up_from_the_manifests(files, command):
    proposed = proposal(files)
    assert (proposed.source, proposed.image, len(proposed.setup)) == ("proposed", None, 1)
    assert command in proposed.setup[0]


@pytest.mark.parametrize(
    ("files", "image", "setup"),
    [
        ({"go.mod": "module a\n\ngo 1.23.4\n\nrequire b v1.0.0\n"}, "golang:1.23", ["go mod download"]),
        ({"go.mod": "module a\n"}, "golang:1", []),
        ({"Cargo.toml": '[dependencies]\nb = "1"', "Cargo.lock": ""}, "rust:1", ["cargo fetch --locked"]),
        ({"Cargo.toml": '[package]\nname = "a"\n\n[dependencies]\n'}, "rust:1", []),
        ({"Cargo.toml": "", "rust-toolchain.toml": '[toolchain]\nchannel = "1.80.1"'}, "rust:1.80.1", ["cargo fetch"]),
        ({"package.json": "{}", ".nvmrc": "v20.11.0\r\n"}, "node:20", []),
        ({"package.json": '{"engines": {"npm": ">=9", "node": "^20.19 || >=22"}}'}, "node:20", []),
        ({"package.json": "{}", "pnpm-lock.yaml": "  vite@7:\n    engines: {node: ^20.19.0 || >=22}"}, "node:26", []),
        ({"pyproject.toml": '[project]\nrequires-python = ">=3.12"'}, "python:3.15", []),
        ({"pyproject.toml": '[project]\nrequires-python = ">=3.15"'}, "python:3.15", []),
        ({"pyproject.toml": '[project]\nrequires-python = ">=3.12,<3.14"'}, "python:3.13", []),
        ({"pyproject.toml": '[project]\nrequires-python = ">=3.9"', ".python-version": "3.14\r\n"}, "python:3.14", []),
        ({".python-version": "# For pyenv\n3.12.4\n3.11\n"}, "python:3.12", []),
        ({"pyproject.toml": '[project]\nrequires-python = "~=3.9.0"'}, "python:3.9", []),
    ],
)
def test_another_image_is_proposed_where_the_default_will_not_do(files, image, setup):
    assert (proposal(files).image, proposal(files).setup) == (image, setup)


def test_a_second_language_is_added_to_the_first_ones_image():
    proposed = proposal({"go.mod": "go 1.22", "web/package.json": NODE})
    assert proposed.image == "golang:1.22"
    assert proposed.setup[0].endswith("nodejs npm")
    assert "npm install" in proposed.setup[1]


def test_a_subfolder_is_installed_where_its_lock_file_is():
    files = {"package.json": package(workspaces=["shop"]), "shop/package.json": NODE}
    assert proposal(files, "shop").setup[0].startswith("cd ./shop")
    assert proposal(files | {"package-lock.json": "{}"}, "shop").setup[0].startswith("npm ci")


@pytest.mark.parametrize("text", ["{", "[]", '{"packageManager": 3, "dependencies": {"a": "1"}}'])
def test_a_broken_manifest_is_named_and_the_rest_is_still_proposed(text):
    proposed = proposal({"package.json": text, "requirements.txt": "a"})
    assert "package.json" in proposed.notices[0]
    assert len(proposed.setup) == 1
