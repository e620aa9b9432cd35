"""Real runs, steered from Chromium. The model is scripted; the sandbox, the commands and the checks are real."""

from pathlib import Path

from playwright.async_api import expect

from agent import api
from tests.support.pages import reply, scripted, serving_page
from tests.support.repos import git
from tests.support.runs import step, until
from tests.support.workflows import SCRIPT

FINISH = reply("finish_step", status="done", summary="Wrote the file.")
CONCLUDE = reply("conclude", status="done", summary="All is written.")


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


async def start(page, ui, repo, model, kind):
    await page.goto(ui.url)
    await page.get_by_label("Ticket").fill("Write files.")
    await page.get_by_label("Repo").fill(str(repo))
    await page.get_by_label("Start as").select_option(label=kind)
    await page.get_by_text("Options").click()
    await page.get_by_label("Model").fill(model)
    await button(page, "Start").click()


async def test_a_typed_ticket_is_planned_edited_approved_run_and_rewound(page, ui, repo):
    steps = [step("Write a.", "test -f a"), step("Write b.", "false"), step("Do too much.")]
    model = scripted(
        repo.parent,
        planner=[reply("submit_plan", steps=steps, hosts=["one.example", "two.example"]), CONCLUDE],
        executor=[reply("shell", command="echo edited | tee c"), FINISH, reply("shell", command="touch a"), FINISH],
    )
    await start(page, ui, repo, model, "One run")

    await button(page, "Edit plan").click()
    drafts = page.locator("[data-step]")
    await button(drafts.nth(2), "Remove step").click()
    await drafts.nth(1).get_by_label("Goal").fill("Write c instead.")
    await drafts.nth(1).get_by_label("Check", exact=True).fill("test -f c\ngrep -q edited c")
    await button(drafts.nth(1), "Move step up").click()
    await button(page, "Save plan").click()
    await expect(page.locator(".goal")).to_have_text(["Write c instead.", "Write a."])
    await page.get_by_label("two.example").check()
    await button(page, "Approve and start").click()

    await expect(page.locator("#outcome")).to_contain_text("Done and verified")
    state = api.state_of(page.url.rpartition("/")[2])
    assert (state.granted, state.plan.steps[0].checks) == (["two.example"], ["test -f c\ngrep -q edited c"])
    assert git(repo, "show", f"agent/{state.id}:c") == "edited"
    edited = page.locator(".step").first
    await edited.get_by_text("Write c instead.").click()
    await expect(edited.locator(".checks")).to_contain_text("passed")
    await expect(edited.locator(".diff .added")).to_contain_text("+edited")
    await edited.locator(".call summary").first.click()
    await expect(edited.locator(".output").first).to_contain_text("edited")
    await page.get_by_role("heading", name="Report").click()
    await expect(page.locator("#report table")).to_contain_text("test -f a")
    await expect(page.locator("#context rect")).to_have_count(state.turns)

    await page.get_by_label("Go back to").select_option(state.plan.steps[0].id)
    await button(page, "Rewind").click()
    await expect(page.locator(".step .badge")).to_have_text(["done", "pending"])


async def test_a_question_is_answered_and_the_run_outlives_the_server(page, repo, agent_home):
    model = scripted(repo.parent, planner=[reply("ask_user", question="Tabs or spaces?"), CONCLUDE])
    run_id = (await api.run("Indent it.", repo=repo, model=model)).run_id
    with serving_page(agent_home) as ui:
        await page.goto(ui.url)
        await page.locator("#waiting").get_by_role("link", name="Indent it.").click()
        await page.get_by_label("Your answer").fill("Spaces.")
        async with page.expect_response("**/answer"):
            await page.keyboard.press("Control+Enter")

    await until(lambda: api.status(run_id).status == "done")
    assert api.state_of(run_id).messages == ["Asked: Tabs or spaces?\nAnswered: Spaces."]
    await expect(page.locator("#offline")).to_be_visible()


async def test_a_run_at_work_is_told_stopped_and_resumed(page, ui, repo):
    model = scripted(
        repo.parent,
        planner=[reply("submit_plan", steps=[step("Wait.")]), CONCLUDE, CONCLUDE],
        executor=[reply("shell", command="sleep 600", timeout=600), FINISH],
    )
    run_id = (await api.run("Wait.", repo=repo, model=model, yes=True, detach=True)).run_id
    await page.goto(f"{ui.base}/runs/{run_id}")
    await expect(page.locator(".now")).to_contain_text("sleep 600")
    await page.get_by_label("Message").fill("No hurry.")
    await button(page, "Send").click()
    await expect(page.locator("#messages li")).to_have_text("No hurry.")
    await page.get_by_text("Grant a host").click()
    await page.get_by_label("Host", exact=True).fill("One.example")
    await button(page, "Grant").click()
    await expect(page.locator("#spending")).to_contain_text("one.example")
    await button(page, "Stop").click()

    await page.get_by_text("Limits, model and hosts").click()
    await page.get_by_label("Cost limit in dollars").fill("lots")
    await button(page, "Resume").click()
    await expect(page.locator("#resume .problem")).to_contain_text("max_cost")
    await page.get_by_label("Cost limit in dollars").fill("33")
    await button(page, "Resume").click()
    await expect(page.locator("#outcome")).to_contain_text("Done, but unverified")
    assert api.state_of(run_id).settings.max_cost == 33


async def test_an_edit_or_an_approval_of_an_older_plan_is_refused(page, ui, repo):
    plans = [reply("submit_plan", steps=[step(goal)]) for goal in ("The first idea.", "The second idea.")]
    run_id = (await api.run("Think.", repo=repo, model=scripted(repo.parent, planner=plans))).run_id
    await page.goto(f"{ui.base}/runs/{run_id}")
    await button(page, "Edit plan").click()
    await button(page, "Add step").click()
    await page.keyboard.type("Mine.")
    await page.keyboard.press("Tab")
    await page.keyboard.type("It is mine.")

    await api.set_plan(run_id, {"steps": [step("Somebody else's.")]})

    await expect(page.get_by_text("Somebody else's.")).to_be_visible()
    await button(page, "Save plan").click()
    await expect(page.locator("#editor .problem")).to_contain_text("The plan has changed")
    await expect(page.get_by_label("Goal").last).to_have_value("Mine.")
    await button(page, "Replace the new plan with mine").click()
    await expect(page.locator(".goal")).to_have_text(["The first idea.", "Mine."])
    await expect(button(page, "Edit plan")).to_be_focused()

    await api.set_plan(run_id, {"steps": [step("Slipped in.")]})
    await expect(page.locator(".goal")).to_have_text(["Slipped in."])
    await button(page, "Approve and start").click()
    await expect(page.locator("#toast")).to_contain_text("nothing was approved")
    assert not api.state_of(run_id).approved

    await page.get_by_label("Message").fill("Think again.")
    await button(page, "Send").click()
    await expect(page.locator(".goal")).to_have_text(["The second idea."])
    await expect(page.locator("#status")).to_have_text("waiting")
    await expect(button(page, "Approve and start")).to_be_visible()


async def test_a_workflow_is_approved_as_seen_followed_to_its_end_and_replayed(page, ui, repo):
    body = "await parallel([lambda n=n: lite(f'Say {n}', phase='one', label=f'child {n}') for n in 'ab'])"
    written = reply("submit_script", script=SCRIPT.format(body=f"    {body}"))
    await start(page, ui, repo, scripted(repo.parent, planner=[written], executor=[CONCLUDE]), "A new workflow")
    await expect(page.locator(".source")).to_contain_text(body)

    file = Path(api.state_of(page.url.rpartition("/")[2]).script.path)
    file.write_text(SCRIPT.format(body=f"    {body}; log('both spoke')"))
    await button(page, "Approve and start").click()
    await expect(page.locator("#toast")).to_contain_text("The script has changed")
    await expect(page.locator(".source")).to_contain_text("both spoke")
    await button(page, "Approve and start").click()

    await expect(page.locator("#outcome")).to_contain_text("2 of 2 calls done")
    await expect(page.locator("#log")).to_contain_text("both spoke")
    await expect(page.locator("#phases")).to_contain_text("2 of 3")
    await expect(page.locator("#children rect.done")).to_have_count(2)
    await button(page, "Resume").click()
    await expect(page.locator("#outcome")).to_contain_text("2 replayed")
    await expect(page.locator("#children .tag")).to_have_text(["replayed", "replayed"])
    await page.get_by_role("link", name="child b").click()
    await expect(page.locator("#ticket")).to_contain_text("Say b")
