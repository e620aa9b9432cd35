import shutil

import pytest
from playwright.async_api import async_playwright, expect

from tests.support.pages import serving_page
from tests.support.runs import discard_leftovers

PATIENCE_MILLISECONDS = 120_000


@pytest.fixture(scope="session")
def page_home(tmp_path_factory):
    return tmp_path_factory.mktemp("page-home")


@pytest.fixture(autouse=True)
async def agent_home(page_home, monkeypatch):
    """One for all of these tests, since they share a server."""
    monkeypatch.setenv("AGENT_HOME", str(page_home))
    yield page_home
    await discard_leftovers()


@pytest.fixture(scope="session")
def ui(page_home):
    with serving_page(page_home) as served:
        yield served


@pytest.fixture(scope="session")
async def chromium():
    expect.set_options(timeout=PATIENCE_MILLISECONDS)
    async with async_playwright() as playwright:
        yield await playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
async def page(chromium, ui):
    """A browser that has been let in. A script's error, or anything that the policy had to block, fails the test."""
    problems = []
    async with await chromium.new_context() as context:
        context.set_default_timeout(PATIENCE_MILLISECONDS)
        await context.request.get(ui.url)
        page = await context.new_page()
        page.on("pageerror", lambda error: problems.append(str(error)))
        page.on("console", lambda line: "Content Security Policy" in line.text and problems.append(line.text))
        page.on("dialog", lambda dialog: dialog.accept())
        yield page
    assert problems == []
