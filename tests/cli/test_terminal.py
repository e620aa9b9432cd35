"""The prompts, answered on a real terminal."""

import os
import sys

import pexpect

from agent import api
from tests.support.runs import file_steps, only_run, plan, playing
from tests.support.wires import call


async def test_a_person_changes_edits_and_accepts_the_plan_and_answers_a_question(serve, tmp_path):
    (a, b, _), tasks = file_steps(*"abc")
    tasks["Write c."].insert(0, call("ask_user", question="Which colour?"))
    served = serve(playing(plan(a), tasks, message=lambda r: call("proceed") if "Teal" in r.prompt else plan(b)))
    editor = tmp_path / "editor"
    # The first edit breaks the plan, and the second mends the text that was kept.
    editor.write_text(
        "#!/bin/sh\nif grep -q gaol $1; then sed -i 's/gaol/goal/; s/ b\\b/ c/' $1; else sed -i s/goal/gaol/ $1; fi"
    )
    editor.chmod(0o755)
    arguments = ["-m", "agent", "run", "README.md", *served.flags]
    env = os.environ | {"VISUAL": str(editor), "TERM": "xterm"}

    with pexpect.spawn(sys.executable, arguments, cwd=served.repo, env=env, timeout=120, encoding="utf-8") as terminal:
        for shown, typed in [
            (r"Write a\..*Limits.*uit: ", "c"),
            ("What should change", "Write the other one."),
            (r"Write b\..*uit: ", "e"),
            ("Field required.*kept.*uit: ", "e"),
            (r"Write c\..*uit: ", "a"),
            (r"Which colour\?.*Your answer", "Teal"),
        ]:
            terminal.expect(shown)
            terminal.sendline(typed)
        terminal.expect("Done and verified")
        terminal.expect(pexpect.EOF)

    assert terminal.exitstatus == 0
    assert served.files(api.status(only_run())) == ["README.md", "c"]
