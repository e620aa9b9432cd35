"""The package as users get it: installed outside the checkout, with none of its extras."""

import json
import shutil
import tomllib

import pytest
from uv import find_uv_bin

from tests.integrations.tools import ROOT, output_of
from tests.support.pythons import pythons
from tests.support.repos import git, make_repo

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
OLDEST_SUPPORTED = tuple(map(int, PROJECT["requires-python"].removeprefix(">=").split(".")))
PYTHONS = pythons(OLDEST_SUPPORTED)

pytestmark = pytest.mark.xdist_group("install")


def uv(*args, cwd):
    output_of(find_uv_bin(), *args, "--quiet", "--no-config", "--no-python-downloads", cwd=cwd)


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    """Both are made from the files as they are now, committed or not."""
    folder = tmp_path_factory.mktemp("sources")
    for name in git(ROOT, "ls-files", "--cached", "--others", "--exclude-standard").splitlines():
        if (ROOT / name).is_file():
            (folder / "clone" / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / "clone" / name)
    clone = make_repo(folder / "clone", {})
    uv("build", "--wheel", "--out-dir", folder, cwd=clone)
    return {"wheel": next(folder.glob("*.whl")), "git": f"git+{clone.as_uri()}"}


@pytest.fixture(scope="module", params=sorted({min(PYTHONS), max(PYTHONS)}), ids=str)
def environment(request, tmp_path_factory):
    """The oldest and the newest Python that this machine has and we support."""
    folder = tmp_path_factory.mktemp("venv")
    uv("venv", "--python", PYTHONS[request.param], folder, cwd=folder.parent)
    yield folder
    shutil.rmtree(folder)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_installed_package_runs_the_demo(sources, source, environment, tmp_path):
    uv("pip", "install", "--python", environment, "--reinstall-package", "longleash", sources[source], cwd=tmp_path)
    outside = {"cwd": tmp_path, "env": {"PYTHONPATH": ""}}

    result = json.loads(output_of(environment / "bin/agent", "demo", "--json", **outside))

    assert (result["status"], result["verified"]) == ("done", True)
    assert str(environment) in output_of(environment / "bin/python", "-c", "import agent; print(agent)", **outside)
