"""Each stated limit on size or nesting, from both sides, in a process whose memory and time are capped."""

import json
import resource
import subprocess
import sys

import pytest

from agent.files import LARGEST_FILE
from agent.memory.scratchpad import LONGEST_TEXT, MOST_BYTES, why_refused
from agent.plan import MOST_STEPS
from agent.records import DEEPEST, Note
from agent.runner.ticket import LARGEST_TICKET
from tests.support.repos import write_files
from tests.support.runs import conclude, finish, plan, playing, step
from tests.support.wires import Call, Reply
from tests.support.workflows import obedient, run_script

MEMORY, CPU_SECONDS = 1_000_000_000, 60


def plan_of(count):
    return json.dumps({"steps": [{"goal": f"Step {n}", "success": "ok"} for n in range(count)]})


def schema_of(depth):
    return '{"type": "array", "items": ' * depth + "{}" + "}" * depth


CASES = {
    "ticket": ("t.md", [], "word " * (LARGEST_TICKET // 5), "word " * (LARGEST_TICKET // 5) + "x"),
    "settings": ("agent.toml", [], "#" * LARGEST_FILE, "#" * (LARGEST_FILE + 1)),
    "nested settings": ("agent.toml", [], "setup = []", "setup = " + "[" * 100_000),
    "plan": ("p.json", ["--plan", "p.json"], plan_of(MOST_STEPS), plan_of(MOST_STEPS + 1)),
    "nested schema": ("s.json", ["--schema", "s.json"], schema_of(30), schema_of(50_000)),
    "barely parsed schema": ("s.json", ["--schema", "s.json"], schema_of(30), schema_of(400)),
}


def capped():
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))


def run_capped(repo, *arguments):
    script = {"planner": [{"tool": "conclude", "arguments": {"status": "failed", "summary": "Read it."}}]}
    write_files(repo, {"script.yaml": json.dumps(script)})
    command = [sys.executable, "-P", "-m", "agent", "run", *arguments, "--model", "script:script.yaml", "--json"]
    return subprocess.run(
        [*command, "--sandbox", "none"], cwd=repo, preexec_fn=capped, capture_output=True, check=False
    )


@pytest.mark.parametrize("case", CASES)
def test_input_at_a_limit_is_taken_and_past_it_is_refused(repo, case):
    name, flags, largest, too_large = CASES[case]

    taken = run_capped(write_files(repo, {"t.md": "Go.", name: largest}), "t.md", *flags)
    refused = run_capped(write_files(repo, {name: too_large}), "t.md", *flags)

    assert json.loads(taken.stdout)["status"] in ("failed", "waiting"), taken.stderr
    assert (refused.returncode, len(refused.stderr.splitlines())) == (2, 1), refused.stderr[-1000:]


def test_an_endless_ticket_is_refused(repo):
    assert b"larger than" in run_capped(repo, "/dev/zero").stderr


@pytest.mark.parametrize(("over", "refused"), [(0, False), (1, True)])
def test_the_scratchpads_limits(over, refused):
    for note in (Note(name="n", text="x" * (LONGEST_TEXT + over)), Note(name="n", size=MOST_BYTES + over)):
        assert bool(why_refused({}, note)) == refused


@pytest.mark.parametrize("depth", [DEEPEST, 500])
async def test_a_reply_that_nests_too_deeply_goes_back_to_the_model(serve, depth):
    deep = '{"status": "done", "summary": "s", "output": ' + "[" * depth + "]" * depth + "}"
    served = serve(playing([Reply(calls=[Call("conclude", deep)]), conclude(output=[[]])], {}))

    result = await served.run(schema={"type": "array"}, context_window=10**7, planner_tokens=10**6)

    assert result.output == [[]]
    assert served.requests[-1].results[0].startswith("Not run.")


async def test_a_huge_summary_and_goal_do_not_swell_later_prompts(serve):
    steps = [step("First " + "goal " * 5000), step("Second")]
    served = serve(playing(plan(*steps), {"First": finish("wordy " * 100_000), "Second": finish()}))

    await served.run()

    assert len(served.requests_for("Second")[0].prompt) < 10_000


@pytest.mark.parametrize(
    ("last_line", "words"),
    [('log("x" * 30_000_000)', "20 MB at once"), (f"return {'[' * 150}{']' * 150}", "100 levels deep")],
    ids=["long", "deep"],
)
async def test_a_workflows_oversized_prompt_message_and_value_are_refused(serve, last_line, words):
    body = f"""
        try:
            await lite("x" * {LARGEST_TICKET + 1})
        except ValueError as error:
            log(error)
        {last_line}
    """

    result = await run_script(serve(obedient), body)

    assert "larger than 250 kB" in result.log[0]
    assert (result.status, words in result.summary) == ("failed", True)
