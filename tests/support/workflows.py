"""Workflows for tests: scripts from a few lines, and a stand-in that plays every child from its prompt."""

import re
import textwrap

from agent import api
from tests.support.runs import conclude, finish, is_planner, news_of, plan, shell, step

SCRIPT = """\
import asyncio

async def lite(prompt, **more):
    return await agent(prompt, mode="lite", **more)

async def main():
    await register_workflow({{"name": "test", "phases": [{{"title": "one", "count": 3}}], "product": "unused"}})
{body}

asyncio.run(main())
"""


def script(folder, body):
    path = folder / "flow.py"
    path.write_text(SCRIPT.format(body=textwrap.indent(textwrap.dedent(body).strip(), "    ")))
    return path


def ticket_of(request):
    return re.search(r"# Ticket\n(.*?)(\s*\n# |\s*\Z)", request.turns[0].text, re.DOTALL)[1]


def obedient(request):
    """Runs what follows `$ ` in the child's prompt, and reports the output, or else the prompt."""
    ticket = ticket_of(request)
    if is_planner(request):
        return plan(step("Do it")) if "no plan yet" in news_of(request) else conclude(ticket)
    command = ticket.partition("$ ")[2]
    if command and (not request.results or "interrupted:" in request.results[-1]):
        return shell(command)
    said = request.results[-1].partition("exit_code: ")[2].partition("\n")[2] if command else ""
    status = "failed" if command and "exit_code: 0" not in request.results[-1] else "done"
    return (conclude if "conclude" in request.tools else finish)(said or ticket, status=status)


async def run_script(served, body, **options):
    path = script(served.repo.parent, body)
    return await api.run_workflow(path, repo=served.repo, **{"yes": True, **served.options, **options})


async def rerun(served, result, body=None, **options):
    """Resumes, after an edit if there is one. Gives the result and the prompts of the children that were asked."""
    if body:
        script(served.repo.parent, body)
    before = len(served.requests)
    result = await api.resume(result.run_id, **options)
    return result, sorted({ticket_of(request) for request in served.requests[before:]})
