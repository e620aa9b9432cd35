"""The ways in which agents' browsers are known to fail."""

import re

import pytest

from agent.sandbox.browser import session

MARK = "onclick=\"this.textContent = 'Clicked'\""


async def test_a_confirm_can_be_accepted_or_dismissed(web):
    await web.open(
        """<button onclick="p.textContent = confirm('Delete it?') ? prompt('Why?') : 'kept'">Go</button><p id=p>"""
    )
    assert 'dialog: confirm "Delete it?" is open' in await web.on("button")
    assert "accept or dismiss the dialog first" in await web.act("snapshot")
    assert "kept" in await web.act("dismiss")
    await web.on("button")
    assert 'dialog: prompt "Why?" is open' in await web.act("accept")
    assert ": too old" in await web.act("accept", text="too old")


async def test_dialogs_during_load(web):
    result = await web.open("<script>alert('Welcome')</script><h1>Home</h1>")
    assert 'dialog: alert "Welcome"' in result and 'heading "Home"' in result
    assert "error" not in await web.act("accept")
    assert 'confirm "Adult?" is open' in await web.open("<script>document.write(confirm('Adult?'))</script>")
    assert ': "true"' in await web.act("accept")


async def test_look_alike_buttons_in_a_foreign_frame_and_a_shadow_root(web):
    button = f"<button {MARK}>Save</button>"
    foreign = (await web.publish(button)).replace("localhost", "127.0.0.1")
    await web.open(
        f"{button}<iframe src={foreign}></iframe><div><template shadowrootmode=open>{button}</template></div>"
    )
    _, in_frame, in_shadow = web.refs('button "Save"')
    assert re.findall(r'button "(\w+)"', await web.act("click", ref=in_frame)) == ["Save", "Clicked", "Save"]
    assert re.findall(r'button "(\w+)"', await web.act("click", ref=in_shadow)) == ["Save", "Clicked", "Clicked"]
    assert (await web.act("read")).count("Clicked") == 2


async def test_tabs_and_a_popup_that_closes_itself(web):
    popup = await web.publish("<title>Sign in</title><button onclick=window.close()>Done</button>")
    brief = await web.publish("<script>window.close()</script>")
    await web.open(f"""<title>Main</title><a href={popup} target=_blank>Link</a>
        <button onclick="window.open('{brief}')">Brief</button>""")
    link = web.refs("link")[0]
    opened = await web.act("click", ref=link)
    (main,) = re.findall(r'^tab (\d+): "Main"', opened, re.MULTILINE)
    (new,) = re.findall(r'^tab (\d+) \(active\): "Sign in"', opened, re.MULTILINE)
    assert "stale" in await web.act("click", ref=link)
    assert f'tab {main} (active): "Main"' in await web.act("tab", text=main)
    await web.act("tab", text=new)
    closed = await web.on('button "Done"')
    assert f"tabs: {new} closed" in closed and f'tab {main} (active): "Main"' in closed and "error" not in closed
    flashed = await web.on('button "Brief"')
    assert "title: Main" in flashed and "error" not in flashed


async def test_a_table_of_fifty_thousand_rows(web):
    rows = "".join(f"<tr><td>row {number}" for number in range(50_000))
    result = await web.open(
        f"<table>{rows}</table><button onclick=\"document.body.innerText = 'Reached'\">End</button>"
    )
    assert len(result.encode()) <= 10_000 and "lines cut" in result
    button = web.refs('button "End"')[0]
    assert "found: 1 lines" in await web.act("find", text="row 31415")
    assert '"row 31420"' in await web.on('cell "row 31415"', "snapshot")
    assert "Reached" in await web.act("click", ref=button)


async def test_a_ref_from_an_earlier_page_hits_nothing(web):
    await web.open(f"<button {MARK}>Go</button>")
    old = web.refs("button")[0]
    await web.open(f"<button {MARK}>Go</button>")
    result = await web.act("click", ref=old)
    assert result.startswith(f"error: The ref {old} is stale") and 'button "Go"' in result and "Clicked" not in result


async def test_a_ref_to_an_element_that_changed_unseen_hits_nothing(web):
    """The page changes when the test publishes a file, so after the model's last snapshot."""
    changes = {
        "renamed": "b.textContent = 'Delete all'; done()",
        "reused": "s.textContent = 'Bob'; done()",
        "replaced": "b.outerHTML = b.outerHTML; done()",
        "reloaded": "location.search = 'again'",
    }
    for name, change in changes.items():
        await web.open(f"""<ul><li><span id=s>Ann</span> <button id=b {MARK}>Delete</button></ul><script>
            const done = () => fetch('{name}.done');
            const timer = location.search ? done() : setInterval(async () => {{
                if (await (await fetch('{name}.txt', {{cache: 'no-store'}})).text() != 'now') return;
                clearInterval(timer); {change} }}, 150)</script>""")
        await web.publish("now", f"{name}.txt")
        await web.sandbox.run(f"until grep -q {name}.done site.log; do sleep 0.05; done")
        result = await web.on("button")
        assert "is stale" in result and "Clicked" not in result, name
    assert "Clicked" in await web.on("button")


async def test_a_ref_into_a_frame_that_moved_on_hits_nothing(web):
    await web.open(f"<iframe id=frame src={await web.publish(f'<button {MARK}>Go</button>')}></iframe>")
    old = web.refs("button")[0]
    assert (await web.act("eval", text="frame.src += '?next'")).count("value: ") == 1
    result = await web.act("click", ref=old)
    assert "is stale" in result and "Clicked" not in result


async def test_endless_dialogs_can_be_left(web):
    for kind in ("alert", "confirm"):
        assert f'{kind} "Again" is open' in await web.open(f"<script>for (;;) {kind}('Again')</script>")
    assert "is open" in await web.act("dismiss")
    assert "Out" in await web.open("Out")


@pytest.mark.parametrize("spin", ["setTimeout(() => { for (;;); }, 20)", "for (;;);"])
async def test_a_frozen_page_is_closed(web, monkeypatch, spin):
    await web.open(f"<button onclick='{spin}'>Spin</button>")
    with monkeypatch.context() as patch:
        patch.setattr(session, "FROZEN_SECONDS", 0.5)
        assert "froze" in await web.on("button")
    assert "Fine" in await web.open("Fine")


async def test_a_killed_chromium_is_started_again(web):
    await web.open(f"<button {MARK}>Go</button>")
    old = web.refs("button")[0]
    pids = (await web.sandbox.call(["pgrep", "-f", "bundle/chromium"])).stdout.decode().split()
    await web.sandbox.run(f"kill -9 {' '.join(pids)}")
    assert (await web.act("snapshot")).startswith("error: ")
    assert 'button "Go"' in await web.open(f"<button {MARK}>Go</button>")
    assert "stale" in await web.act("click", ref=old)
    assert "Clicked" in await web.on("button")
