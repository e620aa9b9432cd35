"""Loopback servers for a sandbox to talk to: a site, package registries, and a company's proxy."""

import asyncio
import base64
import hashlib
import io
import json
import ssl
import subprocess
import tarfile
import threading
import zipfile
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        path = urlsplit(self.path).path.replace("/./", "/")
        self.server.requests.append((self.command, self.path, self.headers))
        if self.server.token and self.headers["Authorization"] != f"Bearer {self.server.token}":
            return self.reply(401, b"no token")
        if path in self.server.redirects:
            return self.reply(302, b"", Location=self.server.redirects[path])
        if path not in self.server.files:
            return self.reply(404, b"not here")
        return self.reply(200, self.server.files[path], **{"Content-Type": "text/html"} if path.endswith("/") else {})

    def do_POST(self):
        digest = hashlib.sha256()
        if self.headers["Transfer-Encoding"] == "chunked":
            while size := int(self.rfile.readline(), 16):
                digest.update(self.rfile.read(size))
                self.rfile.readline()
            self.rfile.readline()
        else:
            digest.update(self.rfile.read(int(self.headers["Content-Length"])))
        self.reply(200, digest.hexdigest().encode())

    def reply(self, status, body, **headers):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def serving(files, tls=None):
    """Serves `files`, a dict by path, and keeps the requests."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.files, server.requests, server.redirects, server.token = files, [], {}, None
    server.port = server.server_address[1]
    server.handle_error = lambda *_: None
    if tls:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(tls / "site.pem", tls / "site.key")
        server.socket = context.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    try:
        yield server
    finally:
        server.shutdown()
        server.server_close()


def make_certificates(folder, name):
    new = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-days", "2"]
    authority = ["-subj", "/CN=Test CA", "-addext", "keyUsage=keyCertSign", "-keyout", "ca.key", "-out", "ca.pem"]
    site = ["-subj", f"/CN={name}", "-addext", f"subjectAltName=DNS:{name}", "-addext", "basicConstraints=CA:FALSE"]
    for options in (authority, [*site, "-CA", "ca.pem", "-CAkey", "ca.key", "-keyout", "site.key", "-out", "site.pem"]):
        subprocess.run(new + options, cwd=folder, check=True, capture_output=True)
    return folder


def python_index(*names):
    """Each package has a module of its name with ANSWER = 42."""
    files = {}
    for name in names:
        wheel, info = f"{name}-1.0-py3-none-any.whl", f"{name}-1.0.dist-info"
        with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
            # `main` lets a package named pytest show which interpreter its command runs on.
            archive.writestr(
                f"{name}.py", "ANSWER = 42\ndef main():\n    exec(open(__import__('sys').argv[1]).read())\n"
            )
            archive.writestr(f"{info}/entry_points.txt", f"[console_scripts]\n{name} = {name}:main\n")
            archive.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
            archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
            archive.writestr(f"{info}/RECORD", "")
        files |= {f"/simple/{name}/": f'<a href="/{wheel}">{wheel}</a>'.encode(), f"/{wheel}": data.getvalue()}
    return files


def npm_registry(url):
    package = {"name": "tiny", "version": "1.0.0"}
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w:gz") as archive:
        for name, text in {"package.json": json.dumps(package), "index.js": "module.exports = 42"}.items():
            member = tarfile.TarInfo(f"package/{name}")
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    versions = {"1.0.0": package | {"dist": {"tarball": f"{url}/npm/tiny.tgz"}}}
    listing = {"name": "tiny", "dist-tags": {"latest": "1.0.0"}, "versions": versions}
    return {"/npm/tiny": json.dumps(listing).encode(), "/npm/tiny.tgz": data.getvalue()}


def apt_repository():
    control = "Package: tiny\nVersion: 1.0\nArchitecture: all\nMaintainer: Tests\nDescription: tiny\n"
    members = {"debian-binary": b"2.0\n"}
    for part, name, text in (("control", "control", control), ("data", "answer", "42\n")):
        with tarfile.open(fileobj=(data := io.BytesIO()), mode="w:gz") as archive:
            member = tarfile.TarInfo(f"./{name}")
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
        members[f"{part}.tar.gz"] = data.getvalue()
    deb = b"!<arch>\n" + b"".join(
        f"{name:<16}{0:<12}{0:<6}{0:<6}{100644:<8}{len(body):<10}`\n".encode() + body + b"\n" * (len(body) % 2)
        for name, body in members.items()
    )
    index = f"{control}Filename: tiny.deb\nSize: {len(deb)}\nSHA256: {hashlib.sha256(deb).hexdigest()}\n"
    return {"/apt/Packages": index.encode(), "/apt/tiny.deb": deb}


def git_repository(folder):
    (folder / "answer").write_text("42\n")
    identity = ["-c", "user.name=Tests", "-c", "user.email=tests@example.com", "-c", "commit.gpgsign=false"]
    for command in (["init"], ["add", "answer"], [*identity, "commit", "-m", "Answer"], ["update-server-info"]):
        subprocess.run(["git", *command], cwd=folder, check=True, capture_output=True)
    files = (path for path in (folder / ".git").rglob("*") if path.is_file())
    return {f"/tiny.git/{path.relative_to(folder / '.git')}": path.read_bytes() for path in files}


class CompanyProxy:
    """Wants a password, and finds every name on loopback, at the ports that it is told of.

    Its error pages quote the request.
    """

    PASSWORD = "p@ss-of-the-company"

    def __init__(self, ports):
        self.ports, self.targets = ports, []

    async def __aenter__(self):
        self.server = await asyncio.start_server(self.serve, "127.0.0.1", 0)
        self.address = f"127.0.0.1:{self.server.sockets[0].getsockname()[1]}"
        self.url = f"http://me:{self.PASSWORD.replace('@', '%40')}@{self.address}"
        return self

    async def __aexit__(self, *_):
        self.server.close()

    async def serve(self, reader, writer):
        head = await reader.readuntil(b"\r\n\r\n")
        method, target, _ = head.decode().split(" ", 2)
        self.targets.append(f"{method} {target}")
        credentials = b"Proxy-Authorization: Basic " + base64.b64encode(f"me:{self.PASSWORD}".encode()) + b"\r\n"
        if status := 407 if credentials not in head else 503 if target.endswith("/down") else None:
            writer.write(b"HTTP/1.1 %d No\r\nContent-Length: %d\r\n\r\n%s" % (status, len(head), head))
            return writer.close()
        port = urlsplit(target if "://" in target else f"//{target}").port
        assert port in self.ports
        site_reader, site_writer = await asyncio.open_connection("127.0.0.1", port)
        if method == "CONNECT":
            writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        else:
            site_writer.write(head.replace(credentials, b""))
        return await asyncio.gather(copy(reader, site_writer), copy(site_reader, writer))


async def copy(reader, writer):
    with suppress(OSError):
        while data := await reader.read(65536):
            writer.write(data)
            await writer.drain()
    writer.close()
