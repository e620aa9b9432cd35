"""Real clients in a real sandbox, against servers on this machine's loopback."""

import asyncio
import hashlib
import socket

import pytest

from agent.sandbox.network import Network, Traffic
from tests.network import servers

NAME = "site.example.test"


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    return servers.make_certificates(tmp_path_factory.mktemp("tls"), NAME)


@pytest.fixture
def site():
    with servers.serving({"/page": b"the host's page"}) as site:
        site.url = f"http://{NAME}:{site.port}"
        yield site


@pytest.fixture
def secure(certificates):
    with servers.serving({"/page": b"the secure page"}, certificates) as site:
        site.url = f"https://{NAME}:{site.port}"
        yield site


@pytest.fixture
def connect(sandbox):
    async def connect(*granted, mode="granted"):
        sandbox.variables.clear()
        network = Network(mode, granted)
        await network.attach(sandbox)
        return network

    return connect


@pytest.fixture
def sh(sandbox):
    async def sh(command):
        done = await sandbox.call(["bash", "-c", f'cd "$(mktemp -d)"; exec 2>&1; {command}'], timeout=60)
        return done.stdout.decode()

    return sh


async def test_a_host_is_refused_unresolved_until_it_is_granted(connect, sh, site, dns):
    network, label = await connect(), f"{NAME}:{site.port}"
    reply = await sh(f"curl -si {site.url}/page; curl -sSp {site.url}/page")
    assert "403 Blocked by the sandbox" in reply
    assert f"The sandbox blocked {label}: it has not been granted." in reply
    assert "tunnel failed, response 403" in reply
    assert (dns.asked, site.requests) == ([], [])
    assert network.drain() == Traffic([], {label: "it has not been granted"}, [label])

    network.grant([label])
    assert await sh(f"curl -s {site.url}/page; curl -sp {site.url}/page") == "the host's page" * 2
    assert network.drain() == Traffic([label])
    assert network.drain() == Traffic()


@pytest.mark.parametrize(
    ("mode", "granted", "grantable"),
    [("public", [], True), ("granted", ["*.example.test"], True), ("none", [NAME], False)],
)
async def test_only_its_exact_name_opens_a_host_on_loopback(connect, sh, site, mode, granted, grantable):
    network = await connect(*granted, mode=mode)
    assert "The sandbox blocked" in await sh(f"curl -s {site.url}/page")
    assert site.requests == []
    assert bool(network.drain().grantable) == grantable


async def test_each_request_on_a_connection_is_judged(connect, sh, site, dns):
    await connect(NAME)
    site.redirects["/moved"] = f"http://other.example.test:{site.port}/page"
    assert "blocked other.example.test" in await sh(f"curl -sL {site.url}/moved")
    assert await sh(f"curl -s -w ' %{{num_connects}} ' {site.url}/page {site.url}/page") == (
        "the host's page 1 the host's page 0 "
    )
    assert dns.asked == [NAME] * 3


async def test_a_forged_host_header_names_no_other_site(connect, sh, site):
    await connect(NAME)
    await sh(f"curl -s -H 'Host: other.example.test' -U a:b '{site.url}/page?q=%2F'")
    [(_, path, headers)] = site.requests
    assert (path, headers["Host"], headers["Proxy-Authorization"]) == ("/page?q=%2F", f"{NAME}:{site.port}", None)


@pytest.mark.parametrize("options", ["", "-H 'Transfer-Encoding: chunked'", "--http1.0", "--proxytunnel"])
async def test_large_bodies_pass_whole_both_ways(connect, sh, site, options):
    await connect(NAME)
    site.files["/big"] = big = bytes(range(256)) * 20_000
    echoed = await sh(
        f"curl -s {options.partition('-H')[0]} {site.url}/big | curl -s {options} --data-binary @- {site.url}"
    )
    assert echoed == hashlib.sha256(big).hexdigest()


async def test_an_allowed_host_that_is_down_is_no_refusal(connect, sh):
    network = await connect(NAME, "nowhere.example.test")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        reply = await sh(f"curl -si http://{NAME}:{closed.getsockname()[1]} http://nowhere.example.test")
    assert reply.count("502 Bad Gateway") == 2
    assert "does not resolve" in reply
    assert network.drain().refused == {}


@pytest.mark.parametrize(
    "line",
    [
        "nonsense",
        "GET /page HTTP/1.1",
        "GET ftp://a.test/ HTTP/1.1",
        "CONNECT a.test:0 HTTP/1.1",
        "GET http://[ HTTP/1.1",
    ],
)
async def test_a_malformed_request_gets_a_400(connect, sh, line):
    await connect()
    reply = await sh(
        f"exec 3<>/dev/tcp/127.0.0.1/${{http_proxy##*:}}; printf '{line}\\r\\nHost: a\\r\\n\\r\\n' >&3; cat <&3"
    )
    assert reply.startswith("HTTP/1.1 400")


async def test_localhost_is_the_sandboxs_own_until_the_users_is_granted(connect, sh, sandbox, site):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        own = unused.getsockname()[1]
        await sandbox.run(
            f"cd $(mktemp -d); echo -n own >page; python3 -m http.server -b 127.0.0.1 {own}", background=True
        )
        await sh(f"until curl -s 127.0.0.1:{own}; do sleep 0.05; done")
        both = f"curl -s http://localhost:{own}/page; curl -s http://localhost:{site.port}/page"
        network = await connect()
        assert await sh(both) == "own"
        assert network.drain() == Traffic()

        network.grant(["localhost"])
        assert await sh(both) == "ownthe host's page"
        assert await sh(f"curl -sp http://localhost:{own}/page; curl -s http://127.0.0.1:{site.port}/page") == "own"
        assert network.drain() == Traffic([f"localhost:{site.port}"])


async def test_a_granted_port_of_the_users_appears_in_the_sandbox(connect, sh, site):
    network = await connect()
    network.grant([f"127.0.0.1:{site.port}"])
    reply = await sh(f"curl -s --noproxy '*' http://127.0.0.1:{site.port}/page http://localhost:{site.port}/page")
    assert reply == "the host's page" * 2
    assert network.drain() == Traffic([f"127.0.0.1:{site.port}"])


async def test_tls_is_trusted_as_the_user_trusts_it_and_no_key_enters(
    connect, sh, secure, certificates, monkeypatch, tmp_path
):
    await connect(NAME)
    assert "certificate" in await sh(f"curl -sS {secure.url}/page")

    (tmp_path / "both.pem").write_bytes((certificates / "ca.pem").read_bytes() + (certificates / "ca.key").read_bytes())
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "both.pem"))
    await connect(NAME)
    assert await sh(f"curl -sS {secure.url}/page; grep -c PRIVATE $SSL_CERT_FILE") == "the secure page0\n"
    # Some clients ask the proxy for an https:// URL instead of a tunnel.
    assert await sh(f"curl -sS --request-target {secure.url}/page http://{NAME}") == "the secure page"


TOOLS = {
    "curl": "curl -sS {url}/answer",
    "pip": "pip install -q --disable-pip-version-check -t . -i {url}/simple tiny && "
    "python3 -c 'import tiny; print(tiny.ANSWER)'",
    "npm": "npm install --silent --no-audit --no-update-notifier --cache .npm --registry {url}/npm/ tiny && "
    "node -p 'require(\"tiny\")'",
    "git": "git clone -q {url}/tiny.git && cat tiny/answer",
    "apt": "chmod 777 .; mkdir -p lists/partial; echo 'deb [trusted=yes] {url}/apt ./' >list; "
    'apt="apt-get -qq -o Dir::Etc::SourceList=$PWD/list -o Dir::Etc::SourceParts=- -o Dir::State::Lists=$PWD/lists"; '
    "$apt update && $apt download tiny && dpkg-deb -x tiny*.deb . && cat answer",
}


@pytest.mark.parametrize("tool", TOOLS)
@pytest.mark.parametrize("company", [False, True], ids=["plain", "behind a company"])
async def test_tools_work_unchanged(connect, sh, site, secure, certificates, dns, monkeypatch, tmp_path, tool, company):
    registry = secure if company else site
    registry.files |= {"/answer": b"42\n"} | servers.python_index("tiny") | servers.npm_registry(registry.url)
    registry.files |= servers.apt_repository() | servers.git_repository(tmp_path)
    async with servers.CompanyProxy([secure.port]) as proxy:
        if company:
            del dns.names[NAME]
            monkeypatch.setenv("HTTPS_PROXY", proxy.url)
            monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(certificates / "ca.pem"))
        network = await connect(NAME)
        command = TOOLS[tool].format(url=registry.url)
        output = await sh(command if company else command.replace("pip install", f"pip install --trusted-host {NAME}"))
    assert output == "42\n"
    assert network.drain() == Traffic([f"{NAME}:{registry.port}"])
    assert bool(proxy.targets) == company


async def test_a_company_proxy_keeps_its_password_and_the_policy(connect, sh, site, dns, monkeypatch):
    del dns.names[NAME]
    async with servers.CompanyProxy([site.port]) as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        await connect(NAME)
        assert await sh(f"curl -s {site.url}/page") == "the host's page"
        assert "blocked" in await sh(f"curl -s http://other.example.test:{site.port}/page")
        assert "TRACE is not passed on" in await sh(f"curl -s -X TRACE {site.url}/page")
        assert proxy.targets == [f"GET {site.url}/page"]
        assert "of-the-company" not in await sh("env")
        assert "Proxy-Authorization: Basic ****" in await sh(f"curl -s {site.url}/down")

        for variable in ("http_proxy", "https_proxy"):
            monkeypatch.setenv(variable, f"me:outdated@{proxy.address}")
        reply = await sh(f"curl -s {site.url}/page; curl -s --request-target https://{NAME}/ {site.url}")
        assert reply == "The host is allowed, but cannot be reached: the user's proxy answered 407.\n" * 2

        monkeypatch.setenv("no_proxy", "a.test, .example.test")
        assert "does not resolve" in await sh(f"curl -s {site.url}/page")
        assert len(proxy.targets) == 4


async def test_clients_that_hang_up_leave_the_proxy_its_capacity(connect, sh, site, monkeypatch):
    monkeypatch.setattr("agent.sandbox.network.gateway.MOST_CONNECTIONS", 2)
    silent = await asyncio.start_server(lambda reader, writer: held.append(writer), "127.0.0.1", 0)
    held, url = [], f"http://{NAME}:{silent.sockets[0].getsockname()[1]}"
    await connect(NAME)
    await sh(f"curl -sm 0.3 {url} & curl -sm 0.3 {url}; wait")
    assert await sh(f"curl -sm 20 {site.url}/page") == "the host's page"
    assert len(held) == 2
    silent.close()
    for writer in held:
        writer.close()
