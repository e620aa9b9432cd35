import os
import subprocess

import pytest

from tests.integrations.github_standin import TOKEN, GitHub


@pytest.fixture(scope="session")
def certificate(tmp_path_factory):
    path = tmp_path_factory.mktemp("tls") / "loopback.pem"
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=loopback"
    files = ["-keyout", path.with_suffix(".key"), "-out", path]
    subprocess.run(
        [*request.split(), "-addext", "subjectAltName=IP:127.0.0.1", *files], check=True, capture_output=True
    )
    return path


@pytest.fixture
def github(tmp_path, certificate, monkeypatch):
    """The stand-in, with `gh` logged in to it and to nothing else."""
    for name in [name for name in os.environ if name.startswith(("GH_", "GITHUB_")) or name.upper().endswith("_PROXY")]:
        monkeypatch.delenv(name)
    with GitHub(tmp_path / "github", certificate) as server:
        login = {"GH_HOST": server.host, "GH_ENTERPRISE_TOKEN": TOKEN, "GH_CONFIG_DIR": tmp_path / "gh"}
        trust = {"SSL_CERT_FILE": certificate, "GIT_SSL_CAINFO": certificate}
        for name, value in (login | trust | {"GIT_CONFIG_GLOBAL": os.devnull, "GH_TELEMETRY": 0}).items():
            monkeypatch.setenv(name, str(value))
        yield server


@pytest.fixture
def configure(agent_home):
    return (agent_home / "config.toml").write_text
