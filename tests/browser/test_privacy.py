import asyncio
import json
from pathlib import Path

import pytest

from agent.llm import Tool, count_tokens
from agent.sandbox.browser import BROWSER_DESCRIPTION, BrowserArguments
from agent.sandbox.browser.relay import is_harmless
from tests.support.browsing import SECRET


@pytest.mark.parametrize("password", ["hunter", 'co: "rrect" horse9', "1234"])
async def test_passwords_are_masked(web, password):
    await web.open("""<form><table><tr><td>
        <input type=password name=p id=p aria-label=Password placeholder=Yours></table>
        <button type=button onclick="p.type = 'text'">Show</button></form>""")
    results = [
        await web.on("textbox", "type", password),
        await web.on("button"),
        await web.on("textbox", "press", "Enter"),
    ]
    for result in results:
        shown = result.replace(result.partition(".html")[0], "")
        assert "[password]" in shown and password[-4:] not in shown


async def test_a_secret_is_typed_by_name_and_never_shown(web):
    await web.open("<input oninput='p.textContent = value; console.error(btoa(value))'><p id=p></p>")
    typed = await web.on("textbox", "type", "$API_TOKEN")
    assert typed.count("[secret:API_TOKEN]") == 3 and SECRET not in typed + await web.act("read")
    assert "value: true" in await web.act("eval", text=f"p.textContent == {json.dumps(SECRET)}")


async def test_a_screenshot_covers_secrets(web):
    pictures = []
    for text in (f"{SECRET} one", f"{SECRET} two", "one"):
        await web.open(f"<input value='{text}'><p>{text}</p>")
        result = await web.browser.act(BrowserArguments(action="screenshot"), sees_images=True)
        pictures.append(Path(result.images[0]).read_bytes())
    assert pictures[0] == pictures[1] != pictures[2]


async def test_pages_obey_the_network_rules(web):
    async def answer(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\nContent-Length: 8\r\n\r\nThe host")
        writer.close()

    web.network.drain()
    async with await asyncio.start_server(answer, "127.0.0.2", 0) as server:
        host = f"127.0.0.2:{server.sockets[0].getsockname()[1]}"
        result = await web.open(f"<img src=http://{host}/a.png><img src=https://{host}/b.png>")
        assert f"{host}/a.png blocked by the sandbox" in result and f"{host}/b.png blocked by the sandbox" in result
        assert list(web.network.drain().refused) == [host]
        web.network.grant([host])
        assert "The host" in await web.act("open", url=f"http://{host}/")
        assert web.network.drain().contacted == [host]


def test_a_download_cannot_name_a_path_on_the_host():
    def event(guid):
        return json.dumps({"method": "Browser.downloadWillBegin", "params": {"guid": guid}})

    assert is_harmless(event("0b3f1c1e-8a57-4d0e-9d0b-6f1f1f5a7c11"))
    assert not any(map(is_harmless, [event("../x"), event(["x"]), "[]", "{"]))


def test_the_tool_costs_few_tokens():
    definition = Tool("browser", BROWSER_DESCRIPTION, BrowserArguments).definition
    assert count_tokens(json.dumps(definition, separators=(",", ":"))) <= 150
