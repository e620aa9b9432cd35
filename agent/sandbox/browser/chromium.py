"""One Chromium process in a sandbox: started on first use, and again after it has died."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from importlib.resources import files
from weakref import WeakKeyDictionary

from playwright.async_api import Browser, Error, Playwright, ProxySettings, async_playwright

from agent.errors import SandboxError
from agent.sandbox import Sandbox
from agent.sandbox.browser.bundle import install_chromium
from agent.sandbox.browser.relay import relay
from agent.sandbox.spec import Progress

START_SECONDS = 60
# Chromium calls its maker unprompted, whatever the flags. So its own proxy leads nowhere, and only the contexts
# that pages live in get the real one. The services that it calls from those contexts get no address.
NOWHERE = "nowhere.invalid"
OWN_SERVICES = (
    "content-autofill.googleapis.com",
    "passwordsleakcheck-pa.googleapis.com",
    "optimizationguide-pa.googleapis.com",
    "safebrowsing.googleapis.com",
    "update.googleapis.com",
    "android.clients.google.com",
)
FLAGS = (
    "--headless",
    "--remote-debugging-pipe",
    # Its own sandbox cannot nest in ours.
    "--no-sandbox",
    "--no-zygote",
    "--no-first-run",
    "--no-startup-window",
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-breakpad",
    "--disable-extensions",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-popup-blocking",
    "--disable-back-forward-cache",
    "--disable-background-timer-throttling",
    "--disable-renderer-backgrounding",
    "--disable-features=HttpsUpgrades,Translate,PaintHolding",
    "--allow-insecure-localhost",
    "--password-store=basic",
    "--use-mock-keychain",
    "--mute-audio",
    f"--proxy-server=http://{NOWHERE}",
    "--host-resolver-rules=" + ", ".join(f"MAP {host} ~NOTFOUND" for host in (NOWHERE, *OWN_SERVICES)),
)


class Driver:
    """Playwright's own process is slow to start and large, so all browsers share it while any is open."""

    def __init__(self) -> None:
        self._playwright: Playwright | None = None
        self._users = 0
        self._lock = asyncio.Lock()

    @asynccontextmanager
    async def use(self) -> AsyncIterator[Playwright]:
        async with self._lock:
            playwright = self._playwright = self._playwright or await async_playwright().start()
            self._users += 1
        try:
            yield playwright
        finally:
            self._users -= 1
            if not self._users:
                self._playwright = None
                await playwright.stop()


DRIVERS: WeakKeyDictionary[asyncio.AbstractEventLoop, Driver] = WeakKeyDictionary()


class Chromium:
    def __init__(self, sandbox: Sandbox, progress: Progress) -> None:
        self.sandbox, self._progress = sandbox, progress
        self.folder = f"{sandbox.state_dir}/browser"
        self.downloads = f"{self.folder}/downloads"
        self._browser: Browser | None = None
        self._resources = AsyncExitStack()
        self._lock = asyncio.Lock()

    async def running(self) -> Browser:
        async with self._lock:
            if not (self._browser and self._browser.is_connected()):
                # The old one goes last, so that the driver stays up.
                async with self._resources.pop_all(), AsyncExitStack() as resources:
                    self._browser = await self._start(resources)
                    self._resources = resources.pop_all()
            return self._browser

    async def stop(self) -> None:
        self._browser = None
        await self._resources.pop_all().aclose()

    def proxy(self) -> ProxySettings:
        """The sandbox's way out, for a context. Its own localhost is reached directly."""
        variables = self.sandbox.variables
        own = [name for name in variables.get("no_proxy", "localhost,127.0.0.1,::1").split(",") if name]
        direct = [f"[{name}]" if ":" in name else name for name in own] + ["*.localhost"] * ("localhost" in own)
        bypass = ",".join(["<-loopback>", *direct, *OWN_SERVICES])
        return {"server": variables.get("http_proxy", f"http://{NOWHERE}"), "bypass": bypass}

    async def _start(self, resources: AsyncExitStack) -> Browser:
        program, bundle = await install_chromium(self.sandbox, self._progress)
        script = (files(__package__) / "launch.sh").read_text(encoding="utf-8")
        argv = ["bash", "-c", script, "launch", self.folder, bundle or "", program, *FLAGS]
        driver = DRIVERS.setdefault(asyncio.get_running_loop(), Driver())
        pipe = await self.sandbox.spawn(argv, cwd="/")
        resources.push_async_callback(pipe.close)
        playwright = await resources.enter_async_context(driver.use())
        address = await resources.enter_async_context(relay(pipe, self.downloads))
        try:
            return await playwright.chromium.connect_over_cdp(address, timeout=START_SECONDS * 1000)
        except Error:
            raise SandboxError(f"Chromium did not start: {await self._last_words()}") from None

    async def _last_words(self) -> str:
        log = await self.sandbox.call(["tail", "-n", "3", f"{self.folder}/log"], cwd="/")
        return " ".join(log.stdout.decode(errors="replace").split())[-500:] or "it said nothing. Is memory short?"


@asynccontextmanager
async def quietly(seconds: float = 5) -> AsyncIterator[None]:
    """For work that is only worth trying: the page may have gone, or may never answer."""
    with suppress(Error, TimeoutError):
        async with asyncio.timeout(seconds):
            yield
