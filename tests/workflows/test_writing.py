"""Scripts that the model writes, scripts that are kept, and the examples that are shipped."""

from pathlib import Path

import pytest

from agent import api
from agent.errors import InputError
from agent.workflow.script import examined
from tests.support.runs import cli, conclude, finish, is_planner, news_of, plan, shell, step
from tests.support.wires import call
from tests.support.workflows import SCRIPT, obedient, ticket_of

EXAMPLES = Path(__file__).parents[2] / "examples" / "workflows"
SCHEMA = '{"type": "object", "properties": {"names": {"type": "array", "items": {"type": "string"}}}}'
GOOD = SCRIPT.format(body="    log((await lite('Say hello'))['summary'])")
WRONG = [
    "def broken(:",
    SCRIPT.format(body=f"    (await lite('List', schema={SCHEMA}))['nmaes']"),
    SCRIPT.format(body="    pass"),
]


def author(request):
    if "use_workflow" in request.tools:
        return call("use_workflow")
    if "use_saved" in request.tools:
        return call("use_saved", name="greet")
    if "submit_script" in request.tools:
        return call("submit_script", script=[*WRONG, GOOD][len(request.replies)])
    return obedient(request)


async def test_a_script_is_written_repaired_approved_saved_and_reused(serve):
    served = serve(author)

    waiting = await served.run("Use a workflow to greet.", yes=False)

    assert waiting.status == "waiting"
    syntax, key, idle = served.requests[-1].results
    assert ("line 1" in syntax, "KeyError: 'nmaes'" in key, "never called" in idle) == (True, True, True)
    assert len(served.requests) == 5
    assert (await api.resume(waiting.run_id, yes=True)).log == ["Say hello"]

    assert cli("workflow", "save", waiting.run_id, "greet").code == 0
    folder = served.repo / ".agents/skills/greet"
    assert (folder / "workflow.py").read_text() == GOOD
    assert (folder / "SKILL.md").read_text().startswith("---\nname: greet\ndescription: ")
    for name in ("greet", "../up"):
        with pytest.raises(InputError):
            api.save_workflow(waiting.run_id, name)

    by_name = await api.run_workflow("greet", repo=served.repo, yes=True, **served.options)
    by_fit = await served.run("Greet everyone.")
    assert by_name.log == by_fit.log == ["Say hello"]
    assert api.state_of(by_fit.run_id).script.path == str(folder / "workflow.py")


async def test_a_plain_skill_is_offered_by_name_and_can_be_read_in_the_sandbox(serve):
    served = serve(obedient)
    skill = served.repo / ".agents/skills/release"
    skill.mkdir(parents=True)
    (skill / "SKILL.md").write_text("---\nname: release\ndescription: How to cut a release.\n---\nTag it first.\n")

    await served.run("$ cat $SKILLS/release/SKILL.md")

    assert "release: How to cut a release." in served.requests[0].prompt
    assert "Tag it first." not in served.requests[1].prompt
    assert "Tag it first." in served.requests[2].results[0]


def test_unsteady_reads_are_named_with_their_lines():
    source = (
        "import os, random as dice\nfrom datetime import datetime\nfrom pathlib import Path\n"
        "dice.choice([1])\ndatetime.now()\nos.environ['A']\nos.listdir()\nsorted(Path().glob('*'))\ntime = 3\n"
    )

    warnings = examined(source, Path("flow.py")).warnings

    assert [warning.split(" (")[0] for warning in warnings] == [
        "flow.py, line 4, reads random numbers",
        "flow.py, line 5, reads the clock",
        "flow.py, line 6, reads the environment",
        "flow.py, line 7, reads files in no fixed order, unless sorted",
    ]


SHOP = {
    "clock.py": "from datetime import datetime, timezone\n\ndef now():\n    return datetime.utcnow()\n",
    "test_clock.py": "import clock\n\ndef test_aware():\n    assert clock.now().tzinfo\n",
}
MEND = "sed -i 's/utcnow()/now(timezone.utc)/' clock.py"
OUTPUTS = {
    "Split": {"parts": ["Where?", "When?"]},
    "Answer": {"answer": "Here."},
    "Write": {"answer": "Here and now."},
    "Review": {"findings": ["4: naive"]},
    "Audit": {"flaws": ["naive"]},
    "Verify": {"fixed": True, "why": "It is aware."},
}


def example_child(request):
    ticket = ticket_of(request)
    if (verb := ticket.split()[0]) in OUTPUTS:
        return conclude(output=OUTPUTS[verb])
    if is_planner(request):
        return plan(step("Do it")) if "no plan yet" in news_of(request) else conclude()
    if not request.results:
        return shell(f"git fetch -q && git merge -q origin/{ticket.split()[-1]}" if verb == "Merge" else MEND)
    return conclude() if "conclude" in request.tools else finish()


@pytest.mark.parametrize(
    ("name", "logged", "mends"),
    [
        ("migration", "agent/", True),
        ("research", "Here and now.", False),
        ("review_by_file", "2 findings in 2 files", False),
        ("audit_fix_verify", "fixed. It is aware.", True),
        ("loop_until_green", "The tests pass.", True),
    ],
)
async def test_the_examples(serve, name, logged, mends):
    served = serve(example_child, SHOP)

    result = await api.run_workflow(EXAMPLES / f"{name}.py", repo=served.repo, yes=True, **served.options)

    assert result.status == "done", result.summary
    assert logged in result.log[-1]
    assert api.state_of(result.run_id).script.warnings == []
    assert "timezone.utc" in served.read(result, "clock.py") if mends else result.branches == []
