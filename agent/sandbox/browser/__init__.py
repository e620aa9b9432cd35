"""A Chromium inside the sandbox, driven by Playwright on the host. It shares the sandbox's localhost and network rules.

Playwright calls that act on the host must never be used here: uploads by path, and its own HTTP client.
"""

from agent.sandbox.browser.arguments import BROWSER_DESCRIPTION, PAGE_CHECK_HINT, BrowserArguments
from agent.sandbox.browser.browser import Browser, check_browser

__all__ = ["BROWSER_DESCRIPTION", "PAGE_CHECK_HINT", "Browser", "BrowserArguments", "check_browser"]
