"""Builds the default image and the browser side by side, so that no test waits for either."""

import asyncio
import sys

from agent.sandbox import default_image
from agent.sandbox.browser.bundle import cached_bundle


def say(news):
    if news.startswith("Building"):
        print(f"images.py: {news}", file=sys.stderr)


async def main():
    await asyncio.gather(default_image(say), cached_bundle(say))


asyncio.run(main())
