"""Hands the user's own certificate authorities to the sandbox, for networks that inspect TLS."""

import os
import re
import ssl
from contextlib import suppress
from pathlib import Path

from agent.errors import SandboxError
from agent.sandbox import Sandbox

BUNDLE_VARIABLES = (
    "SSL_CERT_FILE",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "PIP_CERT",
    "GIT_SSL_CAINFO",
    "NODE_EXTRA_CA_CERTS",
    "CARGO_HTTP_CAINFO",
)
ADDED_BY_ADMINS = ("/usr/local/share/ca-certificates", "/etc/pki/ca-trust/source/anchors")
# Only certificates are taken, as a PEM file may hold a private key too.
CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----[A-Za-z0-9+/=\s]+-----END CERTIFICATE-----")
# What the image trusts stays trusted.
INSTALL = """
{ cat; cat /etc/ssl/certs/ca-certificates.crt || cat /etc/pki/tls/certs/ca-bundle.crt; } >"$1" 2>/dev/null
echo "Acquire::https::CaInfo \\"$1\\";" >"$2" && chmod 644 "$1" "$2"
"""


def certificates_in(paths: list[Path]) -> list[bytes]:
    found = []
    for path in paths:
        with suppress(OSError):
            found += CERTIFICATE.findall(path.read_bytes())
    return found


def host_bundle() -> bytes:
    """Empty unless the user or their company added to what the machine trusts."""
    named = [Path(path) for path in dict.fromkeys(map(os.environ.get, BUNDLE_VARIABLES)) if path]
    added = certificates_in(named + [*Path(folder).rglob("*") for folder in ADDED_BY_ADMINS])
    usual = certificates_in([Path(ssl.get_default_verify_paths().openssl_cafile)]) if added else []
    return b"".join(certificate + b"\n" for certificate in dict.fromkeys(added + usual))


async def hand_over_certificates(sandbox: Sandbox) -> None:
    if not (bundle := host_bundle()):
        return
    bundle_path, apt_path = f"{sandbox.state_dir}/ca-bundle.pem", f"{sandbox.state_dir}/apt.conf"
    done = await sandbox.call(["/bin/sh", "-c", INSTALL, "sh", bundle_path, apt_path], stdin=bundle, cwd="/")
    if done.exit_code:
        raise SandboxError(f"Cannot write the CA bundle in the sandbox: {done.stderr.decode(errors='replace')}")
    sandbox.variables |= dict.fromkeys(BUNDLE_VARIABLES, bundle_path) | {"APT_CONFIG": apt_path}
