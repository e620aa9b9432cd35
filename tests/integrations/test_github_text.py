"""Addresses, the text that crosses to and from GitHub, and the example workflow."""

import os
import re
import sys

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from agent.api.demo import EXAMPLE
from agent.integrations.github.client import Repository
from agent.integrations.github.remotes import repository_at
from agent.integrations.github.text import inert, visible, without_paths
from tests.integrations.tools import ROOT, output_of, tool
from tests.support.repos import commit_files

WORKFLOW = ROOT / "examples/github/longleash.yml"
PIECES = ["`", "```", "~~~", "\n", "\n\n", "    ", "> ", "|", "\n|-|-|\n", "\\", "!", " @me", "&#64;me", "- ", "x"]
LIVE = ["![a](//h/i)", "[a]", "![a]", "\n[a]: //h/i\n", "<img src=//h>", "<!--"]


@pytest.mark.parametrize(
    ("url", "host"),
    [
        ("https://github.com/team/shop.js", "github.com"),
        ("https://me:token@GitHub.com/team/shop.js.git/", "github.com"),
        ("git@git.corp.invalid:team/shop.js.git", "git.corp.invalid"),
        ("ssh://git@ssh.github.com:443/team/shop.js.git", "github.com"),
        ("https://git.corp.invalid:8443/team/shop.js", "git.corp.invalid:8443"),
        ("/srv/team/shop.js", None),
        ("http://git.corp.invalid/team/shop.js", None),
    ],
)
async def test_a_remote_names_its_repository(url, host):
    assert await repository_at(url) == (host and Repository(host, "team", "shop.js"))


def test_each_kind_of_host_has_its_api():
    assert [Repository(host, "o", "n").endpoints[0] for host in ("github.com", "corp.ghe.com", "git.corp")] == [
        "https://api.github.com",
        "https://api.corp.ghe.com",
        "https://git.corp/api/v3",
    ]


@given(st.lists(st.sampled_from(PIECES + LIVE), max_size=14).map("".join))
def test_a_report_loads_nothing_and_calls_on_nobody(text):
    page = MarkdownIt("commonmark").enable("table").render(inert(text))

    assert "<img" not in page and "<!--" not in page
    assert not re.search(r"(?<![\w/])@me", re.sub(r"(?s)<code.*?</code>", "", page))


def test_commands_in_a_report_stay_as_they_are():
    code = "`npm i @types/node < in`\n\n```\n<img> ![a](b) fixes #3\n```"

    assert inert(f"Fixes #3. {code}") == f"Fi\u2060xes #3. {code}"


def test_only_what_github_hides_is_dropped_from_an_issue():
    shown = "`<!-- a -->`\n```html\n<!-- b -->\n```\nIt chokes on <!-- here."

    assert visible(f"<!-- say\r\n`this` -->\U000e0041{shown}") == shown


def test_a_path_is_replaced_only_where_it_is_one():
    assert without_paths("/root/x /rooted src/root /a/b", {"/root": "~", "/": "."}) == "~/x /rooted src/root /a/b"


def test_the_example_workflow_passes_actionlint():
    output_of(tool("actionlint", "actionlint"), WORKFLOW)


def test_the_example_workflow_turns_a_hostile_issue_into_a_draft(github, repo, configure, tmp_path):
    steps = yaml.safe_load(WORKFLOW.read_text())["jobs"]["draft"]["steps"]
    assert not any("${{" in step.get("run", "") for step in steps)
    commit_files(repo, {path.name: path.read_text() for path in (EXAMPLE / "repo").glob("*.py")})
    github.host_repo(repo)
    configure(f"model = 'script:{EXAMPLE / 'script.yaml'}'")
    title = f'"; touch {tmp_path}/ran; $(touch {tmp_path}/ran)'
    runner = {"ISSUE_URL": github.add_issue(7, title, title), "GITHUB_SERVER_URL": f"https://{github.host}"}
    path = f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"

    output_of("bash", "-e", "-c", steps[-1]["run"], env=runner | {"GH_HOST": "", "PATH": path}, cwd=repo)

    assert github.pulls[1]["draft"] and not (tmp_path / "ran").exists()
