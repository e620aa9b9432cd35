import pytest

from tests.support.browsing import SECRET

SERVE = "python3 -m http.server $PORT --bind 127.0.0.1 -d site"
CART = """<h1>Add</h1><label>Item <input id=item></label><select id=size><option>S<option>L</select>
    <button onclick="confirm('Sure?')
        && setTimeout(() => cart.innerHTML = `<b>${item.value} ${size.value}</b>`, 200)">Add</button>
    <p id=cart>Empty</p><i hidden>Ghost</i><u>Twin</u><u>Twin</u><script>console.error('oops')</script>"""


async def test_a_check_acts_and_asserts_in_order(web):
    steps = ["--text", "Empty", "--type", "Item", "Tea", "--select", "#size", "L", "--click", "Add", "--text", "Tea L"]
    steps += ["--no-text", "Empty", "--visible", "#cart b", "--js", "cart.children.length"]
    assert await web.check(await web.publish(CART), *steps) == (0, "ok\n")


@pytest.mark.parametrize(
    ("steps", "cause"),
    [
        (["--text", "Empty", "--text", "Ghost"], "FAILED step 2 of 2, --text Ghost: the page does not show it"),
        (["--no-text", "Empty"], "the page shows it"),
        (["--visible", "i"], "no visible element"),
        (["--click", "Twin"], "2 elements match"),
        (["--js", "() => cart.children.length"], "not true"),
        (["--js", "nothing.here"], "ReferenceError"),
        (["--no-errors"], "console_error: oops"),
        (["--status", "404"], "the status is 200"),
    ],
)
async def test_a_failed_check_says_why(web, steps, cause):
    exit_code, message = await web.check(await web.publish(CART), "--timeout", "0.1", *steps)
    assert exit_code == 1 and cause in message and "text: Add Item" in message


async def test_each_check_has_a_fresh_context(web):
    url = await web.publish(
        "<p id=p></p><script>p.innerText = localStorage.seen ?? 'New'; localStorage.seen = 1</script>"
    )
    await web.act("open", url=url)
    for _ in range(2):
        assert await web.check(url, "--text", "New", "--no-errors") == (0, "ok\n")


async def test_serve_starts_the_app_and_ends_it(web):
    await web.publish(f"Total: 4 {SECRET}", "total.html")
    arguments = ["/total.html", "--serve", f"echo $PORT >port; {SERVE}", "--timeout", "0.1", "--text", "Total: 5"]
    exit_code, message = await web.check(*arguments)
    assert exit_code == 1 and "Total: 4 [secret:API_TOKEN]" in message and "GET /total.html" in message
    await web.publish("Total: 5", "total.html")
    assert await web.check(*arguments) == (0, "ok\n")
    assert (await web.sandbox.run(": </dev/tcp/127.0.0.1/$(cat port)")).exit_code == 1


@pytest.mark.parametrize(
    ("arguments", "exit_code", "cause"),
    [
        (["localhost:8000/missing", "--no-text", "Error!"], 1, "the status is 404"),
        (["localhost:8001"], 1, "ERR_CONNECTION_REFUSED"),
        (
            ["/", "--serve", "echo no such app; exit 3"],
            1,
            "exited with 3 before it listened.\nserver output:\nno such app",
        ),
        (["localhost:8000", "--serve", SERVE], 2, "Another server is on port 8000"),
        (["localhost:8000", "--timeout", "-1"], 2, "timeout"),
    ],
)
async def test_a_page_that_is_not_there_never_passes(web, arguments, exit_code, cause):
    result = await web.check(*arguments)
    assert result[0] == exit_code and cause in result[1]
