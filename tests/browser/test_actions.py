import struct
from pathlib import Path

import pytest

from agent.sandbox.browser import BrowserArguments
from tests.support.browsing import SITE


async def test_a_form_is_filled_in_and_sent(web):
    await web.publish("<h1>Thanks</h1>", "thanks.html")
    opened = await web.open("""<title>Order</title><form action=thanks.html><label>Name <input name=n></label>
        <select name=s aria-label=Size><option value=s>Small<option value=l>Large</select>
        <button>Send</button></form>""")
    assert "\nstatus: 200\ntitle: Order\n" in opened
    await web.on("textbox", "type", 'Zoë "<b>')
    assert "It has: Small, Large" in await web.on("combobox", "select", "Huge")
    await web.on("combobox", "select", "Large")
    sent = await web.on("textbox", "press", "enter")
    assert f"url: {SITE}/thanks.html?n=Zo%C3%AB+%22%3Cb%3E&s=l" in sent and 'heading "Thanks"' in sent
    assert "title: Order" in await web.act("back")


async def test_statuses_errors_and_failed_requests_are_named_fields(web):
    result = await web.open("""<img src=gone.png><script>console.error('bad thing'); fetch('http://localhost:8001/api')
        .catch(() => {}); null.x</script>""")
    assert "console_error: bad thing" in result
    assert "console_error: Uncaught TypeError: Cannot read properties of null" in result
    assert f"failed_request: GET {SITE}/gone.png 404" in result
    assert "failed_request: GET http://localhost:8001/api net::ERR_CONNECTION_REFUSED" in result
    missing = await web.act("open", url="/missing")
    assert "status: 404" in missing and "bad thing" not in missing
    assert (await web.act("open", url="localhost:8001")).startswith("error: net::ERR_CONNECTION_REFUSED")


async def test_a_noisy_page_is_bounded(web):
    result = await web.open("<script>for (let n = 0; n < 100; n++) console.error(n + 'x'.repeat(9000))</script><p>Here")
    assert len(result.encode()) <= 10_000 and "Here" in result


async def test_scroll_hover_wait_and_read(web):
    await web.open("""<style>i {display: none} b:hover + i {display: block}</style><b role=note>Menu</b><i>Item</i>
        <div style="height: 3000px"></div><p id=p></p>
        <script>onscroll = () => setTimeout(() => p.textContent = 'Loaded more', 400)</script>""")
    assert "Item" not in await web.act("read")
    assert "Item" in await web.on("note", "hover")
    await web.act("scroll", text="bottom")
    assert "Loaded more" in await web.act("wait", text="loaded more")
    assert "value: true" in await web.act("eval", text="scrollY > 2000")
    assert "snapshot" not in await web.act("eval", text="document.body.append(1), 2")


async def test_a_long_text_is_kept_in_the_sandbox(web):
    await web.open(f"<p>{'word ' * 5000}the end")
    path = (await web.act("read")).rpartition(" ")[2].removesuffix("]")
    assert (await web.sandbox.read(path, 10**6)).endswith(b"the end")
    assert "the end" in await web.act("find", text="THE END")


async def test_uploads_come_from_the_sandbox_and_never_from_the_host(web, tmp_path):
    await web.publish("from the sandbox", "note.txt")
    await web.open(
        """<input type=file aria-label=File onchange="files[0].text().then(t => p.textContent = t)"><p id=p>"""
    )
    assert "from the sandbox" in await web.on('button "File"', "upload", "site/note.txt")
    (tmp_path / "host.txt").write_text("from the host")
    for result in (
        await web.on('button "File"', "upload", str(tmp_path / "host.txt")),
        await web.act("open", url=f"file://{tmp_path}/host.txt"),
    ):
        assert result.startswith("error: ") and "from the host" not in result


async def test_downloads_stay_in_the_sandbox(web):
    url = await web.publish("a,b", "table.bin")
    await web.open("<a href=table.bin download=report.csv>Export</a>")
    for result in (await web.on("link"), await web.act("open", url=url)):
        path = result.partition("download: ")[2].partition("\n")[0]
        assert await web.sandbox.read(path, 100) == b"a,b" and not Path(path).exists()


async def test_screenshots_are_kept_and_shown_only_to_models_that_see(web):
    await web.open("<h1>Hello</h1>")
    await web.act("resize", text="390x844")
    seen = await web.browser.act(BrowserArguments(action="screenshot"), sees_images=True)
    blind = await web.browser.act(BrowserArguments(action="screenshot"), sees_images=False)
    await web.act("resize", text="1280x720")
    assert struct.unpack(">II", Path(seen.images[0]).read_bytes()[16:24]) == (390, 844)
    kept = blind.text.partition("screenshot: ")[2].split()[0]
    assert not blind.images and Path(seen.images[0]).with_name(kept).exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"action": "click"}, "needs a ref"),
        ({"action": "click", "ref": "button >> nth=0"}, "stale or unknown"),
        ({"action": "press", "text": "Nope"}, "Unknown key"),
        ({"action": "tab", "text": "999"}, "number"),
        ({"action": "eval", "text": "("}, "SyntaxError"),
        ({"action": "open", "url": "ftp://localhost"}, "http, https or file"),
    ],
)
async def test_bad_arguments_are_results(web, arguments, cause):
    first_line = (await web.act(**arguments)).partition("\n")[0]
    assert first_line.startswith("error: ") and cause in first_line
