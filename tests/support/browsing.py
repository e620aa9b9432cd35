"""A browser in a real sandbox, with a web server beside it."""

import re
import shlex
import uuid
from contextlib import asynccontextmanager

from agent.masking import Masker
from agent.sandbox.browser import Browser, BrowserArguments
from agent.sandbox.network import Network
from tests.support.sandboxes import sandbox

SECRET = "made-up-4f9c/secret+1"
SITE = "http://localhost:8000"
START_SITE = """
mkdir -p site && { python3 -m http.server 8000 --bind 127.0.0.1 -d site >site.log 2>&1 & }
until (: </dev/tcp/127.0.0.1/8000) 2>/dev/null; do sleep 0.05; done
"""


class Browsing:
    def __init__(self, box, network, browser):
        self.sandbox, self.network, self.browser = box, network, browser
        self.seen = ""

    async def publish(self, html, name=None):
        name = name or f"{uuid.uuid4().hex[:8]}.html"
        head = "<!doctype html><meta charset=utf-8>" if name.endswith(".html") else ""
        await self.sandbox.write(f"{self.sandbox.repo_dir}/site/{name}", (head + html).encode())
        return f"{SITE}/{name}"

    async def open(self, html):
        return await self.act("open", url=await self.publish(html))

    async def act(self, action, **arguments):
        result = await self.browser.act(BrowserArguments(action=action, **arguments), sees_images=True)
        if "[ref=" in result.text:
            self.seen = result.text
        print(f"> {action} {arguments}\n{result.text[:1500]}")
        return result.text

    def refs(self, start):
        """The refs of the lines that start so, in the last snapshot."""
        return re.findall(rf"- {re.escape(start)}.*?\[ref=(\w+)\]", self.seen)

    async def on(self, start, action="click", text=None):
        return await self.act(action, ref=self.refs(start)[0], text=text)

    async def check(self, *arguments):
        done = await self.sandbox.call(["bash", "-c", shlex.join(["check-page", *arguments])])
        return done.exit_code, (done.stdout + done.stderr).decode()


@asynccontextmanager
async def browsing(backend, folder):
    async with sandbox(backend) as box:
        network = Network("granted", [])
        await network.attach(box)
        box.variables["API_TOKEN"] = SECRET
        browser = Browser(box, folder, Masker({"API_TOKEN": SECRET}), print)
        await browser.attach()
        await box.run(START_SITE)
        try:
            yield Browsing(box, network, browser)
        finally:
            await browser.close()
