"""The layers of memory keep a run's context bounded, and hand each step what it needs."""

from agent import api, events
from agent.llm import count_tokens
from agent.memory.scratchpad import MOST_NOTES
from agent.runner.usage import memory_layers
from tests.support.repos import write_files
from tests.support.runs import (
    discard_leftovers,
    file_steps,
    finish,
    news_of,
    plan,
    playing,
    recorded,
    shell,
    step,
    task_of,
)
from tests.support.wires import Call, Reply, call, refuse, say


def size_of(request):
    return count_tokens(request.prompt + "".join(request.results))


async def test_a_late_prompt_is_about_the_size_of_an_early_one_even_if_the_planner_never_compresses(serve):
    steps = [step(f"Job number {number} of many.") for number in range(1, 91)]
    summarise = lambda request: finish(task_of(request)[:40] + " A finding worth keeping." * 20)  # noqa: E731
    served = serve(playing(plan(*steps), {"Job number": summarise}))

    await served.run()

    for requests in (served.requests_for("Job number"), served.planner_requests):
        sizes = [size_of(request) for request in requests]
        assert max(sizes) < 1.1 * max(sizes[: len(sizes) // 3])
    last = served.requests_for("Job number 90 ")[0].prompt
    assert "Job number 89 " in last
    assert "Job number 2 " not in last
    assert "older summaries are left out" in last
    assert 'keep_from="26"' in served.planner_requests[1].prompt


async def test_the_planner_is_asked_to_compress_the_summaries_and_its_digest_replaces_them(serve):
    steps = [step(f"Job {number}.") for number in range(1, 7)]
    digest = lambda r: call("proceed", digest="The gist." if "Pass `digest`" in news_of(r) else None)  # noqa: E731
    served = serve(playing(plan(*steps), {"Job": finish("Wordy detail. " * 130)}, routine=digest))

    await served.run(review_every=50)

    assert "Wordy detail." in served.requests_for("Job 4.")[0].prompt
    assert "The gist." in served.requests_for("Job 5.")[0].prompt
    assert "Wordy detail." not in served.requests_for("Job 5.")[0].prompt
    assert not [request for request in served.requests if "left out" in request.prompt]


async def test_a_revision_can_keep_the_steps_that_the_planner_was_not_shown(serve):
    steps, tasks = file_steps("a", "b", "c")
    failure = plan(steps[0], keep_from="2")
    served = serve(playing(plan(step("Fail"), *steps[1:]), tasks | {"Fail": finish("No.", "failed")}, failure=failure))

    result = await served.run()

    assert [(step.id, step.goal) for step in api.state_of(result.run_id).plan.steps] == [
        ("4", "Write a."),
        ("2", "Write b."),
        ("3", "Write c."),
    ]


async def test_a_step_that_outgrows_its_budget_hands_over_to_a_new_conversation(serve):
    def work(request):
        if "This conversation is full" in request.prompt:
            return say("I have read part one; the mark is in /tmp/mark.")
        if "read part one" in request.prompt:
            return shell("cp /tmp/mark mark") if not request.replies else finish()
        return shell(f"touch /tmp/mark; yes 'a line of part {len(request.replies)} of the story' | head -90")

    served = serve(playing(plan(step("Read a lot", "test -f mark")), {"Read a lot": work}))

    result = await served.run(step_tokens=6000)

    assert result.verified
    assert len(recorded(result.run_id, events.HandedOver)) == 1
    assert max(size_of(request) for request in served.requests) < 6000


async def test_requests_refused_as_too_long_shrink_and_then_stop_clearly(serve):
    too_long = refuse(400, "This model's maximum context length is exceeded", code="context_length_exceeded")
    served = serve(lambda _: too_long, {"AGENTS.md": "A rule to follow. " * 1500})

    result = await served.run()

    sizes = [len(request.prompt) for request in served.requests]
    assert len(sizes) > 2
    assert sizes == sorted(set(sizes), reverse=True)
    assert (result.status, result.exit_code) == ("stopped", 3)
    assert "smallest request" in result.summary


async def test_the_scratchpad_and_the_transcripts_survive_a_resume_in_a_new_sandbox(serve):
    keep = [
        shell("cd /tmp; echo kept-$((6*7)) | tee data"),
        call("remember", name="the data", path="data"),
        call("remember", name="port", text="It listens on 8123."),
        call("remember", name="junk", text="Nonsense."),
        call("forget", name="junk"),
        finish(),
    ]

    def use(request):
        folder = next(word for word in request.prompt.split() if "/scratchpad/" in word).partition("/scratchpad/")[0]
        return shell(f"cat {folder}/scratchpad/the_data > out; grep -rhx kept-42 {folder}/steps >> out")

    served = serve(playing(plan(step("Keep"), step("Use")), {"Keep": keep, "Use": [use, finish()]}))
    parked = await served.run(max_turns=7)
    await discard_leftovers()

    result = await api.resume(parked.run_id, max_turns=99)

    prompt = served.requests_for("Use")[0].prompt
    assert "port: It listens on 8123." in prompt
    assert "Nonsense." not in prompt
    assert served.read(result, "out") == "kept-42\nkept-42"
    layers = memory_layers(api.state_of(result.run_id))
    assert all(layers[name] > 0 for name in ("working", "summaries", "scratchpad"))


async def test_the_scratchpad_is_capped(serve):
    notes = [Call("remember", {"name": f"n{number}", "text": "x"}) for number in range(MOST_NOTES + 1)]
    big = [shell("head -c 30M /dev/zero > /tmp/big"), call("remember", name="n0", path="/tmp/big")]
    served = serve(playing(plan(step("Hoard")), {"Hoard": [Reply(calls=notes), *big, finish()]}))

    result = await served.run()

    results = served.requests_for("Hoard")[-1].results
    assert "full" in results[MOST_NOTES]
    assert "Not kept" in results[-1]
    assert len(api.state_of(result.run_id).memory.notes) == MOST_NOTES


async def test_knowledge_reaches_the_planners_system_prompt_and_the_steps_that_it_concerns(serve):
    steps, tasks = file_steps("notes.txt", "api/routes.py")
    served = serve(playing(plan(*steps), tasks), {"api/routes.py": "", "notes.txt": ""})
    entries = """
        - {key: always, value: Be brief.}
        - {key: db, value: Run `make migrate`., tags: [db]}
        - {key: flagged, value: Given by a flag., tags: [ops]}
        - {key: mobile, value: Not for this ticket., tags: [ios]}
        - {key: routes, value: Version every route., paths: ["api/**"]}
    """
    write_files(served.repo, {"knowledge/all.yaml": entries})

    await served.run("Change the DB.", tags=["ops"])

    system = served.planner_requests[0].system
    assert all(value in system for value in ("Be brief.", "Run `make migrate`.", "Given by a flag."))
    assert "Not for this ticket." not in str([request.body for request in served.requests])
    notes, routes = (served.requests_for(f"Write {name}")[0].prompt for name in ("notes", "api"))
    assert "Run `make migrate`." in notes
    assert "Version every route." not in notes
    assert "Version every route." in routes


async def test_after_a_stumble_the_report_suggests_knowledge_as_a_command(serve):
    last = call("conclude", status="done", summary="Done.", lesson="Don't forget `a`.")
    work = [finish(), shell("touch a"), finish()]
    served = serve(playing(plan(step("Make a", "test -f a")), {"Make a": work}, last=last))

    result = await served.run()

    assert """agent knowledge add -- don_t_forget_a 'Don'"'"'t forget `a`.'""" in api.report(result.run_id)
    assert not (served.repo / "knowledge").exists()


async def test_files_that_lead_outside_the_repo_are_not_read_and_the_run_says_so(serve, tmp_path):
    outside = write_files(tmp_path / "outside", {"a.md": "private-words", "k.yaml": "{key: k, value: private-words}"})
    (outside / "c.toml").write_text('checks = ["echo private-words"]')
    served = serve(playing(call("conclude", status="done", summary="Nothing to do."), {}))
    (served.repo / "knowledge").mkdir()
    for name, target in {"AGENTS.md": "a.md", "knowledge/k.yaml": "k.yaml", "agent.toml": "c.toml"}.items():
        (served.repo / name).symlink_to(outside / target)

    result = await served.run()

    assert "private-words" not in str(served.requests[0].body)
    notices = " ".join(api.state_of(result.run_id).notices)
    assert all(name in notices for name in ("AGENTS.md", "k.yaml", "agent.toml"))
