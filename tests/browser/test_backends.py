import subprocess
import sys

import pytest

from agent.errors import SandboxError, SandboxLost
from agent.sandbox.browser import bundle, check_browser
from tests.support.browsing import browsing
from tests.support.sandboxes import sandbox

SIGN_UP = """<form><input name=email autocomplete=email><input name=name><input name=city>
    <input type=password name=password value=made-up-1><button>Join</button></form>"""


async def test_the_machines_chromium_works_on_bubblewrap_and_calls_nobody(tmp_path):
    async with browsing("bubblewrap", tmp_path) as web:
        await web.open(SIGN_UP)
        await web.on("textbox", "type", "a@example.test")
        assert "email=a%40example.test" in await web.on("button")
        assert await web.check(await web.publish(SIGN_UP), "--visible", "Join", "--no-errors") == (0, "ok\n")
        # The proxy saw no request at all, so nothing could leave under a wider network mode either.
        traffic = web.network.drain()
        assert (traffic.contacted, traffic.refused) == ([], {})

        await web.sandbox.close()
        with pytest.raises(SandboxLost):
            await web.act("snapshot")


async def test_the_doctor_checks_a_browser_in_an_image_that_has_none(web):
    assert (await web.sandbox.run(f"type -P {' '.join(bundle.PROGRAMS)}")).output.size == 0
    assert (await check_browser(web.sandbox, print)).startswith("Chromium 1")


async def test_a_machine_without_chromium_is_told_what_to_install(monkeypatch):
    monkeypatch.setattr(bundle, "PROGRAMS", ("no-such-chromium",))
    async with sandbox("bubblewrap") as box:
        with pytest.raises(SandboxError, match="apt-get install chromium"):
            await check_browser(box, print)


def test_playwright_is_not_imported_until_it_is_needed():
    code = "import sys, agent.sandbox.browser; print('playwright' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
