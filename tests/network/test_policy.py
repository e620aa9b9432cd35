import ipaddress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent.errors import InputError
from agent.sandbox.network import check_host, remember_hosts, remembered_hosts
from agent.sandbox.network.hosts import Host, parse_grant
from agent.sandbox.network.policy import Policy
from agent.sandbox.network.remembered import hosts_file

PUBLIC = "93.184.216.34"
INTERNAL = [
    *("127.0.0.1", "127.9.9.9", "0.0.0.0", "10.1.2.3", "172.16.0.1", "192.168.1.1", "100.64.0.1", "169.254.169.254"),
    *("168.63.129.16", "192.0.0.192", "198.18.0.1", "224.0.0.1", "255.255.255.255"),
    *("::1", "::", "fe80::1", "fd00:ec2::254", "fec0::1", "ff02::1", "::ffff:7f00:1", "::ffff:5db8:d822", "::7f00:1"),
    *("64:ff9b::7f00:1", "64:ff9b:1::1", "2002:7f00:1::", "2001::1"),
]
ODD = ["2130706433", "127.1", "0x7f.0.0.1", "0x7f000001", "017700000001", "127.0.0.01", "0", "1572395042"]


def verdict(mode, grants, authority, *addresses):
    policy = Policy(mode, frozenset(map(parse_grant, grants)))
    return policy.judge(Host.parse(authority, 443), [ipaddress.ip_address(address) for address in addresses])


@pytest.mark.parametrize(
    ("grant", "authority", "allowed"),
    [
        ("example.com", "example.com", True),
        ("example.com", "EXAMPLE.com.:8080", True),
        ("example.com", "www.example.com", False),
        ("example.com", "notexample.com", False),
        ("example.com", "example.com.evil.org", False),
        ("example.com", PUBLIC, False),
        ("example.com:443", "example.com", True),
        ("example.com:443", "example.com:22", False),
        ("*.example.com", "a.example.com", True),
        ("*.example.com", "a.b.example.com", True),
        ("*.example.com", "example.com", False),
        ("*.example.com", "badexample.com", False),
        ("*.example.com:80", "a.example.com:80", True),
        ("*.example.com:80", "a.example.com", False),
        ("bücher.example", "xn--bcher-kva.example", True),
        (PUBLIC, PUBLIC, True),
    ],
)
def test_a_grant_covers_what_it_names(grant, authority, allowed):
    assert (verdict("granted", [grant], authority, PUBLIC) is None) == allowed


@pytest.mark.parametrize("address", INTERNAL)
def test_an_internal_address_needs_a_grant_by_exact_name(address):
    literal = check_host(address)
    assert verdict("public", [], literal, address)
    assert verdict("public", [], "a.example.com", address)
    assert verdict("public", [], "a.example.com", PUBLIC, address)
    assert verdict("granted", ["*.example.com"], "a.example.com", address)
    assert verdict("granted", [literal], "a.example.com", address)
    assert verdict("granted", [literal], literal, address) is None
    assert verdict("granted", ["a.example.com"], "a.example.com", address) is None


@pytest.mark.parametrize("address", [PUBLIC, "2606:2800:220:1::1", "64:ff9b::5db8:d822"])
def test_public_opens_public_addresses(address):
    assert verdict("public", [], "example.com", address) is None
    assert verdict("public", [], check_host(address), address) is None


@pytest.mark.parametrize("spelling", ODD)
def test_an_odd_spelling_is_neither_covered_nor_offered(spelling):
    assert not verdict("public", ["127.0.0.1", "localhost"], spelling, PUBLIC).grantable
    assert verdict("granted", [spelling], spelling, "127.0.0.1") is None


def test_the_user_is_asked_about_a_private_address_but_never_a_link_local_one():
    assert verdict("granted", [], "10.1.2.3", "10.1.2.3").grantable
    assert not verdict("granted", [], "169.254.169.254", "169.254.169.254").grantable
    assert not verdict("public", [], "a.example.com", "10.1.2.3", "169.254.169.254").grantable


@pytest.mark.parametrize(("name", "allowed"), [("example.com", True), ("wiki", False), ("git.acme.internal", False)])
def test_a_name_that_only_a_company_proxy_can_resolve_must_look_public(name, allowed):
    assert (verdict("public", [], name) is None) == allowed


labels = st.text("abcxyz-", min_size=1, max_size=4)
names = st.lists(labels, min_size=2, max_size=4).map(".".join)
ports = st.integers(1, 65535)
grants = st.builds("{}{}{}".format, st.sampled_from(["", "*."]), names, st.just("") | ports.map(":{}".format))
resolved = st.lists(st.ip_addresses().map(str), max_size=3)


@given(st.lists(grants), names, resolved)
def test_none_refuses_everything(granted, name, addresses):
    assert not verdict("none", [*granted, name], name, *addresses).grantable


@given(st.sampled_from(["granted", "public"]), st.lists(grants), grants, names, resolved)
def test_a_further_grant_takes_nothing_away(mode, granted, further, name, addresses):
    before = verdict(mode, granted, name, *addresses)
    assert before or verdict(mode, [*granted, further], name, *addresses) is None


@given(names | st.ip_addresses().map(str).map(check_host), ports | st.sampled_from([80, 443]), resolved)
def test_granting_what_the_question_offers_lets_the_connection_through(name, port, addresses):
    authority = f"{name}:{port}"
    assert verdict("granted", [], authority, *addresses)
    assert verdict("granted", [Host.parse(authority).label], authority, *addresses) is None


@given(st.ip_addresses())
def test_nothing_that_the_standard_library_calls_private_is_public(address):
    assert address.is_global or verdict("public", [], "example.com", str(address))


@given(st.text(max_size=30) | grants | st.ip_addresses().map(str))
def test_any_text_is_normalised_once_or_refused_clearly(text):
    try:
        normal = check_host(text)
    except InputError as error:
        assert "\n" not in str(error)
    else:
        assert check_host(normal) == normal


@pytest.mark.parametrize(
    ("typed", "normal"),
    [
        (" Example.COM. ", "example.com"),
        ("https://example.com/simple/?a=1", "example.com"),
        ("http://localhost:3000/", "localhost:3000"),
        ("example.com/", "example.com"),
        ("::1", "[::1]"),
        ("[0:0::1]:80", "[::1]:80"),
        ("*.Example.com:8443", "*.example.com:8443"),
    ],
)
def test_a_host_may_be_typed_as_people_do(typed, normal):
    assert check_host(typed) == normal


@pytest.mark.parametrize(
    "typed",
    ["", "*", "*.com", "*.0.0.1", "a.*.com", "a.com,b.com", "a b", "a.com:0", "a.com:70000", "10.0.0.0/8", "a..com"],
)
def test_a_bad_host_is_refused_with_an_example(typed):
    with pytest.raises(InputError, match="Write one host"):
        check_host(typed)


def test_a_password_in_a_pasted_url_is_not_repeated():
    with pytest.raises(InputError) as refusal:
        check_host("https://me:hunter22@example.com/")
    assert "hunter22" not in str(refusal.value)


def test_hosts_are_remembered_for_one_repo_and_outside_it(tmp_path):
    mine, other = tmp_path / "a" / "shop", tmp_path / "b" / "shop"
    remember_hosts(mine, ["Example.com", "example.com"])
    hosts_file(mine).write_bytes(b"\xef\xbb\xbf# mine\r\nexample.com # docs")
    remember_hosts(mine, ["example.com", "*.example.org"])

    assert remembered_hosts(mine) == ["example.com", "*.example.org"]
    assert "# docs" in hosts_file(mine).read_text()
    assert remembered_hosts(other) == []
    assert list(tmp_path.iterdir()) == []
