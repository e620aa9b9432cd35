"""The commands that look after the machine and the sandboxes: doctor, clean and shell."""

import json
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from agent.cli.common import Refusal, asynchronous, json_option, repo_option, run_argument, say
from agent.cli.options import given, model_options, sandbox_options
lazy from agent.api import upkeep
lazy from agent.api.doctor import Doctor
lazy from agent.api.shell import open_shell
lazy from agent.cli.console import join, terminal_size
lazy from agent.errors import InputError
lazy from agent.llm import Finding, Trial

commands = click.Group()


@commands.command()
@repo_option
@click.option("--reasoning", is_flag=True, help="Also measure whether the model's reasoning reaches its later turns.")
@model_options
@sandbox_options
@json_option
@asynchronous
async def doctor(repo: Path, reasoning: bool, as_json: bool, **flags: Any) -> None:
    """Try all that a run needs, and say how to mend what fails."""
    examiner, findings, recall = Doctor(repo, given(flags), _aside), [], None

    def note(finding: Finding) -> None:
        findings.append(finding)
        say(_finding_text(finding), err=as_json)

    async for finding in examiner.examine():
        note(finding)
    if reasoning and all(finding.ok for finding in findings if finding.subject.startswith(("model", "tool"))):
        try:
            recall = await examiner.measure_reasoning(lambda trial: _aside(_trial_text(trial)))
            note(Finding("reasoning", True, recall.verdict))
        except InputError as error:
            note(Finding("reasoning", False, str(error)))
    broken = [finding.subject for finding in findings if not finding.ok]
    if as_json:
        measured = asdict(recall) if recall else None
        click.echo(json.dumps({"ok": not broken, "findings": list(map(asdict, findings)), "reasoning": measured}))
    say(f"\nTo mend: {'; '.join(broken)}." if broken else "\nAll is in order.", err=as_json)
    raise click.exceptions.Exit(Refusal.exit_code if broken else 0)


@commands.command()
@click.argument("run_ids", metavar="[RUN]...", nargs=-1)
@click.option("--dry-run", is_flag=True, help="Say what would be removed, and remove nothing.")
@asynchronous
async def clean(run_ids: tuple[str, ...], dry_run: bool) -> None:
    """Remove what ended runs left. With RUN, forget those runs altogether; their branches stay."""
    leftovers = await (upkeep.forget(run_ids, dry_run=dry_run) if run_ids else upkeep.clean(dry_run=dry_run))
    verb, locks = "Would remove" if dry_run else "Removed", sum(item.kind == "lock file" for item in leftovers)
    for item in leftovers:
        if item.problem:
            say(f"Could not remove {item.kind} {item.name}: {item.problem}", err=True)
        elif item.kind != "lock file":
            say(f"{verb} {item.kind} {item.name}")
    if locks:
        say(f"{verb} {locks} lock file{'s' * (locks > 1)}")
    if not leftovers:
        say("There is nothing to remove.")
    raise click.exceptions.Exit(int(any(item.problem for item in leftovers)))


@commands.command()
@run_argument
@asynchronous
async def shell(run_id: str) -> None:
    """Open bash in the sandbox of a run that is not at work. What you change there joins the run.

    Commands can also be piped in. The exit code is bash's.
    """
    size = terminal_size()
    async with open_shell(run_id, size, _aside) as bash:
        if size:
            _aside("You are in the run's sandbox. What you change in the repo joins the run when you `exit`.")
        code = await join(bash, on_terminal=size is not None)
    raise click.exceptions.Exit(code)


def _aside(text: str) -> None:
    with suppress(OSError):  # A terminal that has closed must not keep a shell's changes from being saved.
        say(text, err=True)


def _finding_text(finding: Finding) -> str:
    line = f"{'✓' if finding.ok else '✗'} {finding.subject}: {finding.detail}"
    return f"{line}\n    {finding.fix}" if finding.fix else line


def _trial_text(trial: Trial) -> str:
    return f"  {'without' if trial.control else 'with'} reasoning: {trial.outcome}"
