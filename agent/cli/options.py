"""The flags of the commands that start work. Each has the name of the setting that it overrides."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from agent.cli.common import FILE, Refusal, json_option, read_ticket
lazy from agent.files import read_text


def together[F: Callable[..., Any]](*options: Callable[[Any], Any]) -> Callable[[F], F]:
    def apply(command: F) -> F:
        for option in reversed(options):
            command = option(command)
        return command

    return apply


def many(flag: str, name: str, metavar: str, text: str) -> Callable[[Any], Any]:
    return click.option(flag, name, metavar=metavar, multiple=True, help=f"{text} May be repeated.")


model_options = together(
    click.option("--model", metavar="M", help="Any litellm model, or script:FILE, for every role."),
    click.option("--planner-model", metavar="M", help="The planner's model."),
    click.option("--executor-model", metavar="M", help="The executor's model."),
    click.option("--lite-model", metavar="M", help="The model of a workflow's lite agents."),
    click.option("--fallback-model", metavar="M", help="Takes over while another's provider is down."),
    click.option("--api-base", metavar="URL", help="A compatible server to use in the provider's place."),
)
sandbox_options = together(
    click.option("--sandbox", type=click.Choice(["auto", "docker", "bubblewrap", "none"]), help="The back end."),
    click.option("--image", metavar="NAME", help="The sandbox's image."),
    click.option("--network", type=click.Choice(["granted", "public", "none"]), help="What the sandbox may reach."),
    many("--allow-host", "allow_hosts", "HOST", "Grant the sandbox this host."),
    many("--secret", "secrets", "ENV_NAME", "Pass this variable in, masked."),
    many("--setup", "setup", "CMD", "Run this once before the work, with the public network."),
    many("--setup-secret", "setup_secrets", "ENV_NAME", "Pass this variable to setup alone."),
)
plan_only_option = click.option("--plan-only", is_flag=True, help="Save the plan or script, and wait for approval.")
workflow_options = together(
    click.option("--concurrency", type=int, metavar="N", help="How many of a workflow's children work at once."),
    click.option("--max-agents", type=int, metavar="N", help="Park a workflow after this many calls."),
    click.option("--temporal", metavar="ADDRESS", help="Send a workflow's children to this Temporal server's workers."),
    click.option("--remote", metavar="GIT_URL", help="The git remote through which workers get and return code."),
)
limit_options = together(
    click.option("--max-cost", type=float, metavar="USD", help="Park the run at this cost."),
    click.option("--max-turns", type=int, metavar="N", help="Park the run after this many model replies."),
    click.option("--max-time", metavar="DURATION", help="Park the run after this much work, such as 45m or 2h."),
)
mcp_option = many("--mcp", "use_mcp", "NAME", "Give the executor the tools of this MCP server from your config.")
work_options = together(
    click.option("--yes", "-y", is_flag=True, default=None, help="Go on without asking for approval."),
    many("--check", "checks", "CMD", "A command that must pass on the result."),
    click.option("--schema", type=FILE, help="A JSON schema that the result's `output` must fit."),
    many("--include", "include", "PATH", "Take in this untracked file or folder."),
    many("--tag", "tags", "TAG", "Apply the knowledge with this tag."),
    click.option("--strict", is_flag=True, default=None, help="Exit 1 if unverified or the original tests fail."),
    click.option("--no-questions", is_flag=True, default=None, help="Guess, and list the guesses in the report."),
    model_options,
    sandbox_options,
    mcp_option,
    limit_options,
    click.option("--pr/--no-pr", default=None, help="Once it is done, push the branch and open a draft pull request."),
    click.option("--detach", is_flag=True, default=None, help="Work in the background."),
    json_option,
)


def given(flags: dict[str, Any]) -> dict[str, Any]:
    """The flags that were used, as `agent.api` takes them."""
    options = {name: list(value) if isinstance(value, tuple) else value for name, value in flags.items()}
    options = {name: value for name, value in options.items() if value is not None and value != []}
    if options.pop("no_questions", False):
        options["questions"] = False
    if "schema" in options:
        options["schema"] = _read_schema(flags["schema"])
    return options


def ticket_or_url(name: str) -> str:
    return name if name.startswith(("https://", "http://")) else read_ticket(name)


def _read_schema(path: Path) -> dict[str, Any]:
    try:
        schema = json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise Refusal(f"The schema {path} is not valid JSON: {error}.") from None
    if not isinstance(schema, dict):
        raise Refusal(f'The schema {path} must be a JSON object, such as {{"type": "object"}}.')
    return schema
