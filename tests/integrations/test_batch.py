import csv
import json
from pathlib import Path

import pytest

from agent import InputError
from agent.api.batch import run_batch
from agent.integrations.batch.tasks import read_tasks
from agent.sandbox import build_image, default_image
from tests.integrations.tools import output_of, tool, validate_atif
from tests.support.repos import git, make_repo, write_files
from tests.support.runs import Command, cli, conclude, finish, is_planner, news_of, plan, playing, shell, step
from tests.support.workflows import obedient, ticket_of

# As SWE-bench builds them: an environment that .bashrc activates, build products, and later commits in .git.
IMAGE = r"""FROM {base}
WORKDIR /testbed
RUN git init -q && git config user.name n && git config user.email e@example.com \
 && echo 'echo broken' > app.sh && echo '*.so' > .gitignore && git add . && git commit -qm base \
 && git checkout -qb later && echo 'echo FUTURE' > app.sh && git commit -qam FUTURE && git checkout -q - \
 && touch fast.so version.txt && echo 'export ENVIRONMENT=testbed' > /root/.bashrc
"""
CHECK = 'test "$(sh app.sh) $PWD $ENVIRONMENT" = "fixed /testbed testbed" -a -f fast.so -a -f version.txt'


def judging(request):
    """Obeys, and gives up where a command fails."""
    if is_planner(request) and "failed" in news_of(request)[:30]:
        return conclude("It cannot be done.", "failed")
    return obedient(request)


def predictions_in(folder):
    lines = Path(folder, "predictions.jsonl").read_text().splitlines()
    return {row["instance_id"]: row["model_patch"] for row in map(json.loads, lines)}


async def test_a_folder_of_tickets_is_paid_for_once_across_a_kill(serve, repo, tmp_path):
    tickets = {"a.md": "\ufeffAdd it's {a}. $ echo a > a\r\n", "b.txt": "Fail. $ false", "c.md": "Add c. $ echo c > c"}
    folder = write_files(tmp_path / "tickets", tickets | {".hidden.md": "No.", "logo.png": b"\xff"})
    served = serve(
        lambda request: first.signal() and judging(request) if "Add c" in request.prompt else judging(request)
    )
    arguments = ["batch", folder, "--out", tmp_path / "out", "--json"]
    first = Command(*arguments, "--concurrency", 1, "--check", "test -f README.md", *served.flags, cwd=repo)
    assert first.wait().code == -9
    served.server.policy, asked = judging, len(served.requests)

    second = cli(*arguments, cwd=repo)

    tasks = {task["id"]: task for task in second.json["tasks"]}
    assert second.code == 1 and {ticket_of(request) for request in served.requests[asked:]} == {tickets["c.md"]}
    assert git(repo, "show", f"{tasks['a']['branch']}:a") == "a" and "+c" in predictions_in(tmp_path / "out")["c"]
    with (tmp_path / "out/results.csv").open() as stream:
        rows = list(csv.DictReader(stream))
    assert [(row["id"], row["status"], row["verified"]) for row in rows] == [
        ("a", "done", "True"),
        ("b", "failed", "False"),
        ("c", "done", "True"),
    ]
    assert sum(int(row["input_tokens"]) for row in rows) == second.json["usage"]["input_tokens"] > 0
    assert "cost_usd" in rows[0] and "2 done, 1 failed" in second.err

    asked = len(served.requests)
    assert cli(*arguments, cwd=repo).json["tasks"] == second.json["tasks"] and len(served.requests) == asked
    assert "its own --out" in cli(*arguments, "--model", "openai/other", cwd=repo).err
    cli(*arguments, "--retry-failed", cwd=repo)
    assert {ticket_of(request) for request in served.requests[asked:]} == {tickets["b.txt"]}

    exported = cli("export", second.json["run_id"], "--atif")
    (tmp_path / "atif.json").write_text(exported.out)
    validate_atif(tmp_path / "atif.json")
    children = {child["trajectory_id"]: child for child in exported.json["subagent_trajectories"]}
    linked = [
        s["observation"]["results"][0]["subagent_trajectory_ref"][0]
        for s in exported.json["steps"][1:]
        if "observation" in s
    ]
    assert {link["trajectory_id"] for link in linked} == set(children) and len(children) == 4
    (ran,) = [
        s
        for s in children[tasks["a"]["run_id"]]["steps"]
        if s.get("tool_calls", [{}])[0].get("function_name") == "shell"
    ]
    assert ran["tool_calls"][0]["arguments"] == {"command": "echo a > a"}
    assert ran["observation"]["results"][0]["content"].startswith("exit_code: 0")


async def test_swe_bench_instances_run_in_their_images_and_give_predictions(serve, tmp_path, agent_home):
    image = await build_image(IMAGE.format(base=await default_image(print)), None, print)
    work = shell(r"git log --all -p; echo 'echo fixed' > app.sh; printf 'caf\351\n' > latin.txt")
    served = serve(playing(plan(step("Fix it.", CHECK)), {"Fix it.": [work, finish()]}))
    hidden = dict.fromkeys(["patch", "test_patch", "hints_text", "FAIL_TO_PASS"], "HIDDEN")
    instances = [
        {"instance_id": "shop__shop-1", "problem_statement": "It prints\u2028broken.", "image": image, **hidden},
        {"instance_id": "shop__shop-2", "problem_statement": "Other.", "image": image, "base_commit": "1" * 40},
    ]
    (dataset := tmp_path / "data.jsonl").write_text("\n".join(json.dumps(i, ensure_ascii=False) for i in instances))

    result = await run_batch(dataset, **served.options)

    good, wrong_image = result.tasks
    assert (good.status, good.verified, wrong_image.status) == ("done", True, "error")
    assert "1" * 40 in wrong_image.summary
    assert not any(word in json.dumps(request.body) for request in served.requests for word in ("HIDDEN", "FUTURE"))
    assert not any(b"HIDDEN" in path.read_bytes() for path in agent_home.rglob("*") if path.is_file())
    load = (
        "from swebench.harness.utils import get_predictions_from_file as f; print(json.dumps(f(sys.argv[1], '', '')))"
    )
    loaded = output_of(
        tool("harbor", "python"), "-c", f"import json, sys; {load}", f"{result.folder}/predictions.jsonl"
    )
    (prediction,) = json.loads(loaded)
    assert prediction["instance_id"] == "shop__shop-1" and prediction["model_name_or_path"].startswith("longleash")
    testbed = make_repo(tmp_path / "testbed", {"app.sh": "echo broken\n"})
    output_of("git", "apply", cwd=testbed, input=prediction["model_patch"])
    assert {path.name: path.read_bytes() for path in testbed.glob("[!.]*")} == {
        "app.sh": b"echo fixed\n",
        "latin.txt": b"caf\xe9\n",
    }


def test_an_instance_without_an_image_gets_swe_benchs_own(tmp_path):
    write_files(tmp_path, {"data.json": '\ufeff[\n{"instance_id": "Py__py-1", "problem_statement": "Fix."}]'})

    assert read_tasks(tmp_path / "data.json")[0].repo.image == "swebench/sweb.eval.x86_64.py_1776_py-1:latest"


@pytest.mark.parametrize(
    ("files", "source", "words"),
    [
        ({}, "missing.jsonl", "Cannot read"),
        ({"t/notes.rst": "x"}, "t", "holds no tasks"),
        ({"t/a.md": "x", "t/a.txt": "y"}, "t", "more than one task named a"),
        ({"t/a.md": " "}, "t", "a.md is empty"),
        ({"t/a.md": "x"}, "t", "No task matches 'z"),
        ({"d.parquet": "PAR1"}, "d.parquet", "Export the instances as JSON"),
        ({"d.jsonl": "\n{"}, "d.jsonl", "line 2 is not valid JSON"),
        ({"d.json": '[{"instance_id": "../x", "problem_statement": "y"}]'}, "d.json", "entry 1 .* instance_id"),
    ],
)
async def test_a_bad_source_is_refused_before_anything_starts(tmp_path, files, source, words):
    with pytest.raises(InputError, match=words):
        await run_batch(write_files(tmp_path, files) / source, only=["z*"])
