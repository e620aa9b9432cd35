"""Host names as people grant them and as programs ask for them, in one spelling."""

import ipaddress
import re
from contextlib import suppress
from dataclasses import dataclass

import idna

from agent.errors import InputError

Address = ipaddress.IPv4Address | ipaddress.IPv6Address

AUTHORITY = re.compile(r"(?P<host>\[[^\]]+\]|[^:\[\]]+)(?::(?P<port>[0-9]{1,5}))?")
NAME = re.compile(r"[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63})*")
NUMBER = re.compile(r"[0-9]+|0x[0-9a-f]*")
LONGEST_NAME = 253
WEB_PORTS = {"http": 80, "https": 443}


@dataclass(frozen=True)
class Host:
    """A name or an address. In a grant the name may start with `*.`, and no port means every port."""

    name: str
    port: int | None = None

    @classmethod
    def parse(cls, authority: str, default_port: int | None = None) -> Host:
        """Raises ValueError unless `authority` is a plain `name` or `name:port`."""
        if not (match := AUTHORITY.fullmatch(authority)):
            raise ValueError("it is not a name with an optional port")
        port = int(match["port"]) if match["port"] else default_port
        if port is not None and not 0 < port < 65536:
            raise ValueError("its port is not between 1 and 65535")
        return cls(normal_name(match["host"]), port)

    @property
    def address(self) -> Address | None:
        with suppress(ValueError):
            return ipaddress.ip_address(self.name)
        return None

    @property
    def oddly_numeric(self) -> bool:
        """Whether this is one of the spellings, such as 127.1 or 0x7f000001, that resolvers read as an address."""
        return self.address is None and bool(NUMBER.fullmatch(self.name.rpartition(".")[2]))

    @property
    def label(self) -> str:
        """What reports show and questions offer: the bare name for a web site, and otherwise its port too."""
        is_site = self.port in WEB_PORTS.values() and self.address is None and "." in self.name
        return self.name if is_site else str(self)

    def __str__(self) -> str:
        name = f"[{self.name}]" if ":" in self.name else self.name
        return f"{name}:{self.port}" if self.port else name


def normal_name(name: str) -> str:
    if name.startswith("["):
        if "%" in name:
            raise ValueError("an address may not name an interface")
        return str(ipaddress.IPv6Address(name[1:-1]))
    if not name.isascii():
        name = idna.encode(name, uts46=True).decode()
    name = name.lower().removesuffix(".")
    if len(name) > LONGEST_NAME or not NAME.fullmatch(name):
        raise ValueError("it is not a host name")
    return name


def parse_grant(text: str) -> Host:
    # People paste URLs, and write IPv6 addresses without brackets.
    authority = re.sub(r"^https?://([^/?#]*).*|/$", r"\1", text.strip(), flags=re.IGNORECASE)
    with suppress(ValueError):
        authority = f"[{ipaddress.IPv6Address(authority)}]"
    try:
        host = Host.parse(authority.removeprefix("*."))
        if not authority.startswith("*."):
            return host
        if "." not in host.name or host.address or host.oddly_numeric:
            raise ValueError("a wildcard needs a domain of two parts or more")
        return Host(f"*.{host.name}", host.port)
    except ValueError as error:
        shown = re.sub(r"[^/]*@", "…@", text)[:100]
        raise InputError(
            f"Cannot grant {shown!r}: {error}. Write one host, like example.com, example.com:8443 or *.example.com."
        ) from None


def check_host(host: str) -> str:
    """The grant in its normal spelling."""
    return str(parse_grant(host))
