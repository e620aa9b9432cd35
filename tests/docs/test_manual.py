"""The manual names every command, flag and setting, its links lead somewhere, and its examples work."""

import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from itertools import takewhile
from pathlib import Path

import click
import pytest

from agent import api
from agent.api.demo import EXAMPLE
from agent.cli import main
from agent.config import Settings, load_settings
from agent.memory.knowledge import load_knowledge
from agent.plan import parse_plan
from tests.support.repos import make_repo
from tests.support.runs import conclude, finish, is_planner, news_of, plan, shell, step

ROOT = Path(__file__).parents[2]
PAGES = {path: path.read_text() for path in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}
MANUAL = "\n".join(PAGES.values())


def examples(kind):
    found = re.findall(rf"^```{kind}\n(.*?)^```", MANUAL, re.DOTALL | re.MULTILINE)
    assert found, f"no example is marked {kind}"
    return found


def commands(group=main, name="agent"):
    for word, command in group.commands.items():
        if isinstance(command, click.Group):
            yield from commands(command, f"{name} {word}")
        elif not command.hidden:
            yield f"{name} {word}", command


def test_every_command_flag_and_setting_is_documented():
    options = [option for _, command in commands() for option in command.params if isinstance(option, click.Option)]
    flags = {option.opts[0] for option in options if not option.hidden}
    settings = PAGES[ROOT / "docs/configuration.md"]

    assert [name for name, _ in commands() if f"`{name}" not in settings] == []
    assert [flag for flag in flags if not re.search(rf"{flag}(?![\w-])", MANUAL)] == []
    assert [name for name in Settings.model_fields if f"`{name}`" not in settings] == []


def test_every_link_leads_somewhere_and_every_page_is_in_the_readme():
    for page, text in PAGES.items():
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", text):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
        assert page.name in PAGES[ROOT / "README.md"] or page.name == "README.md"


def test_every_command_line_parses():
    lines = [line for block in examples("sh") for line in block.replace("\\\n", " ").splitlines()]
    for words in [shlex.split(line, comments=True) for line in lines if line.startswith("agent ")]:
        name, command = next((name, command) for name, command in commands() if " ".join(words).startswith(name))
        arguments = list(takewhile(lambda word: word not in (">", "|", "&"), words[len(name.split()) :]))
        command.make_parser(click.Context(command)).parse_args(arguments)


def test_the_settings_plans_and_knowledge_shown_are_valid(agent_home, tmp_path):
    for text in examples("toml repo"):
        (tmp_path / "agent.toml").write_text(text)
        assert load_settings(tmp_path, {})[0].model_fields_set
    for text in examples("toml(?: config)?"):
        assert Settings().overridden(tomllib.loads(text)).model_fields_set
    for text in examples("json plan"):
        assert parse_plan(text).steps
    (agent_home / "knowledge").mkdir()
    (agent_home / "knowledge/example.yaml").write_text(
        re.search(r"```yaml\n(.*?)```", PAGES[ROOT / "docs/knowledge.md"], re.S)[1]
    )
    assert load_knowledge(None, "knowledge").entries
    assert load_knowledge(ROOT, "knowledge").find("stored_formats")


@pytest.mark.parametrize("program", examples("python run"))
def test_the_python_example_runs(program, tmp_path):
    repo = make_repo(tmp_path, {path.name: path.read_text() for path in (EXAMPLE / "repo").glob("*.py")})
    for name in ("ticket.md", "script.yaml"):
        shutil.copy(EXAMPLE / name, repo)

    done = subprocess.run([sys.executable, "-c", program], cwd=repo, capture_output=True, text=True, check=True)

    assert done.stdout.startswith("done True agent/")
    assert done.stderr == ""


@pytest.mark.parametrize("script", examples("python workflow"))
async def test_the_workflow_example_runs(script, serve, tmp_path):
    def child(request):
        if is_planner(request):
            return plan(step("Test it")) if "no plan yet" in news_of(request) else conclude()
        if "conclude" in request.tools:
            return conclude(output={"untested": "total"})
        return finish() if request.results else shell("touch test_total.py")

    served = serve(child)
    (tmp_path / "script.py").write_text(script)

    result = await api.run_workflow(tmp_path / "script.py", repo=served.repo, yes=True, **served.options)

    assert result.status == "done"
    assert sorted(result.log) == sorted(result.branches)
    assert len(result.branches) == 2
