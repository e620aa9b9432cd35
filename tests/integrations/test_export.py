from tests.integrations.tools import validate_atif
from tests.support.runs import cli, plan, playing, step
from tests.support.wires import call
from tests.support.wires.view import Call, Reply


async def test_a_waiting_run_with_a_malformed_call_is_a_valid_trajectory(serve, tmp_path):
    parts = [Reply(calls=[Call("shell", '["ls"]')]), call("ask_user", question="Which colour?")]
    result = await serve(playing(plan(step("Paint it.")), {"Paint it.": parts})).run("Paint the shed.")

    exported = cli("export", result.run_id, "--atif")

    (tmp_path / "atif.json").write_text(exported.out)
    validate_atif(tmp_path / "atif.json")
    steps, totals = exported.json["steps"], exported.json["final_metrics"]
    planned, malformed, asked = replies = [step for step in steps if step["source"] == "agent"]
    assert (steps[0]["message"], planned["extra"]["role"]) == ("Paint the shed.", "planner")
    assert malformed["tool_calls"][0]["extra"] == {"malformed": '["ls"]'} and "observation" not in asked
    assert sum(reply["metrics"]["prompt_tokens"] for reply in replies) == totals["total_prompt_tokens"] > 0
