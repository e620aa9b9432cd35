"""Who is let in, asked over plain HTTP."""

import http.client
import json
import socket
from urllib.parse import urlsplit

import pytest

from agent.store import open_store
from benchmarks.page import at_work
from tests.support.runs import installed
from tests.support.wires import Chat


def ask(ui, path, *, method="GET", token=True, body=None, **headers):
    address = urlsplit(ui.url)
    cookie = {"Cookie": address.query.replace("token", "longleash")} if token else {}
    connection = http.client.HTTPConnection(address.netloc)
    connection.request(method, address.path + path, body, cookie | {k.replace("_", "-"): v for k, v in headers.items()})
    with connection.getresponse() as response:
        response.text = "" if "event-stream" in response.getheader("Content-Type") else response.read().decode()
    connection.close()
    return response


@pytest.fixture
def run_id():
    with at_work("run", "A private ticket") as (log, _):
        folder = open_store().folder(log.run_id)
        (folder / "screenshots").mkdir(parents=True)
        (folder / "screenshots/1.png").write_text("picture")
        (folder / "private.png").write_text("private")
        (folder / "screenshots/link.png").symlink_to(folder / "private.png")
        yield log.run_id


@pytest.mark.parametrize(
    "path", ["", "events", "knowledge", "static/main.js", "runs/{}", "runs/{}/events", "runs/{}/screenshots/1.png"]
)
def test_every_kind_of_address_needs_the_token_and_this_origin_and_host(ui, run_id, path):
    path = path.format(run_id)

    assert "default-src 'none'" in ask(ui, path).getheader("Content-Security-Policy")
    assert ask(ui, path).status == 200
    assert ask(ui, path, token=False).status == 401
    assert ask(ui, f"{path}?token=%C3%A9", token=False, Cookie="longleash=wrong").status == 401
    assert ask(ui, path, Host="rebound.example").status == 403
    assert ask(ui, path, Origin="http://127.0.0.1:1").status == 403
    assert ask(ui, path, Sec_Fetch_Site="same-site").status == 403


def test_a_change_needs_this_origin(ui, run_id):
    path, body = f"runs/{run_id}/tell", json.dumps({"text": "Hello"})

    assert ask(ui, path, method="POST", body=body).status == 403
    assert ask(ui, path, method="POST", body=body, Origin="null").status == 403
    assert ask(ui, path, method="POST", body=body, Origin=ui.origin, token=False).status == 401
    assert open_store().inbox(run_id) == []


@pytest.mark.parametrize("name", ["../private.png", "..%2Fprivate.png", "%2e%2e/private.png", "link.png", "%00.png"])
def test_only_screenshots_are_served_from_a_runs_folder(ui, run_id, name):
    assert ask(ui, f"runs/{run_id}/screenshots/{name}").status in (400, 404)
    assert ask(ui, "static/../guard.py").status == 400


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ('{"ticket": " "}', "The ticket is empty"),
        ('{"ticket": "Fix", "repo": "missing"}', "missing"),
        ('{"kind": "script"}', "Name a saved workflow"),
        ("{", "Invalid JSON"),
        (" " * 4_000_001, "more than 4 MB"),
    ],
    ids=range(5),
)
def test_bad_input_is_explained(ui, body, cause):
    response = ask(ui, "start", method="POST", body=body, Origin=ui.origin)

    assert response.status == 400
    assert cause in json.loads(response.text)["error"]


def test_a_missing_run_is_explained(ui):
    response = ask(ui, "runs/nonesuch")

    assert (response.status, "There is no run" in response.text) == (404, True)


async def test_the_token_leaves_the_address_and_reaches_no_other_port(page, ui):
    await page.goto(ui.url)
    await page.wait_for_url(f"{ui.base}/")
    assert (await page.reload()).status == 200

    with Chat(None) as neighbour:
        response = await page.goto(neighbour.url)
    assert "cookie" not in await response.request.all_headers()


def test_a_port_in_use_is_explained():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        ended = installed("ui", "--port", str(taken.getsockname()[1]))

    assert (ended.returncode, "Choose another" in ended.stderr) == (2, True)
