"""What the pages show, from events that are written straight to the store."""

import json
from contextlib import ExitStack

from playwright.async_api import expect

from agent import events
from agent.plan import Plan, Step
from agent.records import ToolCall, Usage
from agent.runner.requests import accept_posted
from agent.store import open_store
from agent.web.patches import files_of
from benchmarks.page import at_work, fill_run, fill_workflow, open_conversation, take_turn
from tests.support.repos import write_files
from tests.support.runs import until

MARKUP = (
    '<script>document.title="run"</script><img src="/fetched"></textarea><b>bold</b> ![a](/fetched) [b](/fetched)'
    "\n\n<iframe src='/fetched'></iframe>"
)


async def test_markup_stays_text_and_a_screenshot_shows(page, ui):
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    with at_work("run", MARKUP) as (log, _):
        shot = open_store().folder(log.run_id) / "screenshots" / "1.png"
        await page.screenshot(path=shot)
        call = ToolCall(id="1", name="shell", arguments=json.dumps({"command": MARKUP}))
        plan = Plan(steps=[Step(id="1", goal=MARKUP, success=MARKUP, checks=[MARKUP])])
        log.record(events.PlanRevised(plan=plan, author="planner"))
        log.record(events.StepStarted(step="1"))
        open_conversation(log, 1, "1")
        log.record(events.Replied(conversation=1, model="m", message={}, text=MARKUP, calls=[call], usage=Usage()))
        log.record(events.ToolAnswered(conversation=1, call_id="1", tool="shell", text=MARKUP, images=[str(shot)]))
        log.record(events.Concluded(status="failed", summary=MARKUP))
        log.record(events.Halted(status="failed"))

    await page.goto(ui.url)
    await page.locator(f"#run-{log.run_id}").get_by_role("link", name="<script>").click()
    for part in ("#step-1", ".call", "#report"):
        await page.locator(f"{part} > summary").click()
    for part in ("#ticket", "#outcome", ".goal", ".output", "#report"):
        await expect(page.locator(part)).to_contain_text(MARKUP.splitlines()[0])
    await page.locator(".shot img").scroll_into_view_if_needed()
    await expect(page.locator(".shot img")).to_have_js_property("naturalWidth", page.viewport_size["width"])
    await page.get_by_role("button", name="Edit plan").click()
    await expect(page.get_by_label("Goal")).to_have_value(MARKUP)

    assert await page.locator("main :is(script, iframe, b, img:not(.shot img), .prose a)").count() == 0
    assert [url for url in asked if not url.startswith(ui.base)] == []


async def test_updates_keep_what_is_typed_and_opened(page, ui):
    with at_work("run", "A long step") as (log, _):
        conversation = fill_run(log, 40)
        await page.goto(f"{ui.base}/runs/{log.run_id}")
        await page.locator("#step-1 > summary").press("Enter")
        await page.locator(".call summary").first.click()
        await page.locator("#ticket summary").click()
        await page.get_by_label("Message").press_sequentially("Half a ")

        take_turn(log, conversation, 40)
        log.record(events.Asked(question="Which one?"))

        await expect(page.locator(".call")).to_have_count(41)
        await page.keyboard.type("thought")
        await expect(page.get_by_label("Message")).to_have_value("Half a thought")
        await expect(page.locator(".output").first).to_be_visible()
        await expect(page.locator("#ticket .text")).to_be_hidden()

        await page.get_by_label("Your answer").fill("The blue")
        log.record(events.Answered(text="Answered in a terminal"))
        log.record(events.Asked(question="Delete it all?"))
        await expect(page.get_by_label("Your answer")).to_have_count(2)
        await page.locator("form", has_text="Which one?").get_by_role("button").click()
        await expect(page.get_by_text("no longer open")).to_be_visible()
        await expect(page.get_by_label("Your answer").first).to_have_value("The blue")
        assert open_store().inbox(log.run_id) == []


async def test_a_host_is_granted_with_a_button(page, ui):
    with at_work("run", "Fetch it") as (log, state):
        log.record(events.Asked(question="Allow one.example?", hosts=["one.example"]))
        await page.goto(f"{ui.base}/runs/{log.run_id}")
        await page.get_by_role("button", name="Always for this repo").click()
        await until(lambda: accept_posted(log, state, at_work=True))

        await expect(page.get_by_text("The agent asks")).to_have_count(0)
    assert state.reply == ("Allow one.example?", "always")


async def test_a_long_run_loads_only_the_turns_that_are_opened(page, ui):
    with at_work("run", "A long run") as (log, _):
        fill_run(log, 300, turns_a_step=150)
    await page.goto(f"{ui.base}/runs/{log.run_id}")
    await expect(page.locator("#context rect")).to_have_count(120)
    assert await page.locator(".call").count() == 0

    await page.locator("#step-2 > summary").click()
    await expect(page.locator(".call")).to_have_count(30)
    await page.get_by_text("Turns 41 to 80").click()
    await expect(page.locator(".call")).to_have_count(70)
    await expect(page.locator(".call").first).to_contain_text("module_190.py")


async def test_a_large_workflow_is_paged_and_filtered_and_shows_a_childs_question(page, ui):
    with at_work("workflow", "Many") as (log, _), ExitStack() as owners:
        child = fill_workflow(log, 110, owners)
        await page.goto(f"{ui.base}/runs/{log.run_id}")
        await expect(page.locator("#children tbody tr")).to_have_count(100)
        await page.get_by_role("link", name="Next").click()
        await expect(page.locator("#children tbody tr")).to_have_count(10)
        await page.get_by_role("link", name="running 8").click()
        await expect(page.locator("#children tbody tr")).to_have_count(8)

        child.record(events.Asked(question="Which port?"))

        await expect(page.locator("form", has_text="Which port?")).to_contain_text("Port module 109 asks")
        with at_work("run", "Newer, but needs nobody"):
            await page.goto(ui.url)
            await expect(page.locator("tbody tr").first).to_contain_text("Which port?")


async def test_knowledge_is_changed_in_its_yaml_files(page, ui, repo):
    file = write_files(repo / "knowledge", {"db.yaml": "# Ours\nkey: migrations\nvalue: Run make.\n"}) / "db.yaml"
    await page.goto(f"{ui.base}/knowledge")
    await page.get_by_label("Repo", exact=True).fill(str(repo))
    await page.keyboard.press("Enter")
    old, new = page.locator(".entry", has_text="migrations"), page.locator("#add")
    await old.get_by_text("Edit").click()
    await old.get_by_label("Tags").fill("backend, db")
    await old.get_by_role("button", name="Save").click()
    await expect(old.locator(".tag")).to_have_text(["backend", "db"])
    assert file.read_text().startswith("# Ours\nkey: migrations\nvalue: Run make.\ntags:")

    await new.get_by_label("Key").fill("migrations")
    await new.get_by_label("What the agent should know").fill("Use <tabs>.")
    await new.get_by_role("button").click()
    await expect(new.locator(".problem")).to_contain_text("is taken")
    await new.get_by_label("Key").fill("style")
    await new.get_by_role("button").click()
    added = page.locator(".entry", has_text="Use <tabs>.")
    await added.get_by_text("Edit").click()
    assert "Use <tabs>." in (repo / "knowledge/style.yaml").read_text()
    await added.get_by_role("button", name="Remove").click()
    await expect(added).to_have_count(0)
    assert list(file.parent.iterdir()) == [file]

    file.write_text("key: [")
    await page.reload()
    await expect(page.locator("#unreadable")).to_contain_text("db.yaml")


def test_a_patch_is_numbered_whatever_its_lines_look_like():
    patch = (
        b"diff --git a/a b/c.sql b/a b/c.sql\n--- a/a b/c.sql\n+++ b/a b/c.sql\n@@ -7,2 +7,2 @@\n"
        b" same\n--- a comment\n+diff --git \xff\ndiff --git a/x.png b/x.png\nBinary files differ\n"
    )

    text, picture = files_of(patch)

    assert (text.path, text.added, text.removed) == ("a b/c.sql", 1, 1)
    assert [(line.kind, line.old, line.new) for line in text.lines[1:]] == [
        ("same", 7, 7),
        ("removed", 8, None),
        ("added", None, 8),
    ]
    assert [line.text for line in picture.lines] == ["Binary files differ"]
