"""A GitHub Enterprise server on loopback, written from GitHub's REST docs, with real git behind it."""

import base64
import itertools
import json
import os
import re
import ssl
import subprocess
import threading
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

from tests.support.repos import git

TOKEN = "ghp_standIn0123456789abcdefghij"
LONGEST_BODY = 65_536


def refusal(status, message, headers=None, **more):
    return status, {"message": message, "documentation_url": "/rest", **more}, headers or {}


def invalid(message):
    return refusal(422, "Validation Failed", errors=[{"resource": "PullRequest", "code": "custom", "message": message}])


class GitHub(ThreadingHTTPServer):
    """`mishaps` maps "METHOD words-in-the-path" to answers that come first. One under "after" follows the work."""

    daemon_threads = True

    def __init__(self, folder, certificate):
        super().__init__(("127.0.0.1", 0), Handler)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificate, certificate.with_suffix(".key"))
        self.socket = context.wrap_socket(self.socket, server_side=True)
        self.folder, self.host = folder, f"127.0.0.1:{self.server_port}"
        self.issues, self.pulls, self.lists, self.resolved = {}, {}, defaultdict(list), set()
        self.requests, self.tokens, self.mishaps = [], [], defaultdict(list)
        self.drafts = True
        self._ids = itertools.count(100)
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def url(self, path="", owner="team"):
        return f"https://{self.host}/{owner}/shop{path}"

    def bare(self, owner="team"):
        return self.folder / owner / "shop.git"

    def host_repo(self, repo, owner="team", remote="origin"):
        """As if `repo` had been cloned from here."""
        git(repo, "clone", "--quiet", "--bare", ".", str(self.bare(owner)))
        git(repo, "remote", "add", remote, self.url(".git", owner))
        git(repo, "update-ref", f"refs/remotes/{remote}/main", "HEAD")

    def branches(self, owner="team"):
        return git(self.bare(owner), "for-each-ref", "--format=%(refname:short)").split()

    def add_issue(self, number, title, body, comments=(), **more):
        for text in comments:
            self.add(f"issues/{number}/comments", text, "NONE")
        address = self.url(f"/issues/{number}")
        about = {"title": title, "state": "open", "comments": len(comments), "html_url": address}
        self.issues[number] = self._item(body, "NONE") | about | more
        return address

    def add(self, path, body, association="MEMBER", /, **more):
        self.lists[path].append(self._item(body, association) | more)
        return self.lists[path][-1]

    def _item(self, body, association):
        number = next(self._ids)
        return {
            "id": number,
            "body": body,
            "user": {"login": f"user{number}"},
            "author_association": association,
            "html_url": self.url(f"/pull/1#c{number}"),
            "updated_at": "2026-01-01T00:00:00Z",
        }

    def answer(self, method, path, query, data):
        self.requests.append(f"{method} {path}")
        waiting = next(
            (v for k, v in self.mishaps.items() if v and re.match(k.replace(" ", " .*"), self.requests[-1])), []
        )
        if waiting and waiting[0][0] != "after":
            return waiting.pop(0)
        answer = self._route(method, path, query, data)
        return waiting.pop(0)[1] if waiting else answer

    def _route(self, method, path, query, data):
        match method, path.removeprefix("/api/v3/repos/team/shop").split("/"):
            case "GET", [""]:
                return 200, {"default_branch": "main"}, {}
            case "GET", ["", "issues", number] if int(number) in self.issues:
                return 200, self.issues[int(number)], {}
            case "GET", ["", "issues" | "pulls" as kind, number, "comments" | "reviews" as what]:
                return self._page(self.lists[f"{kind}/{number}/{what}"], path, query)
            case "GET", ["", "pulls"]:
                wanted = [pull for pull in self.pulls.values() if query.get("state", "open") in ("all", pull["state"])]
                return self._page([pull for pull in wanted if pull["head"] == query["head"]], path, query)
            case "POST", ["", "pulls"]:
                return self._open(data)
            case "PATCH", ["", "pulls", number]:
                self.pulls[int(number)] |= data
                return 200, self.pulls[int(number)], {}
            case "POST", ["", "api", "graphql"]:
                return self._review_threads(data["variables"])
        return refusal(404, "Not Found")

    def _page(self, items, path, query):
        size, page = min(int(query.get("per_page", 30)), 100), int(query.get("page", 1))
        link = f'<https://{self.host}{path}?{urlencode(query | {"page": page + 1})}>; rel="next"'
        return 200, items[(page - 1) * size : page * size], {"Link": link} if len(items) > page * size else {}

    def _open(self, data):
        owner, _, branch = data["head"].partition(":")
        if any(pull["head"] == data["head"] and pull["state"] == "open" for pull in self.pulls.values()):
            return invalid(f"A pull request already exists for {data['head']}.")
        if branch not in self.branches(owner) or data["base"] not in self.branches():
            return refusal(422, "Validation Failed", errors=[{"field": "base", "code": "invalid"}])
        if len(data["body"]) > LONGEST_BODY:
            return invalid("body is too long (maximum is 65536 characters)")
        if data.get("draft") and not self.drafts:
            return invalid("Draft pull requests are not supported in this repository.")
        number = len(self.pulls) + 1
        self.pulls[number] = data | {"number": number, "state": "open", "html_url": self.url(f"/pull/{number}")}
        return 201, self.pulls[number], {}

    def _review_threads(self, variables):
        """One to a page."""
        firsts = [c for c in self.lists[f"pulls/{variables['number']}/comments"] if "in_reply_to_id" not in c]
        first = firsts[place := int(variables["after"] or 0)]
        node = {"isResolved": first["id"] in self.resolved, "comments": {"nodes": [{"url": first["html_url"]}]}}
        page = {"nodes": [node], "pageInfo": {"hasNextPage": place + 1 < len(firsts), "endCursor": str(place + 1)}}
        return 200, {"data": {"repository": {"pullRequest": {"reviewThreads": page}}}}, {}


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def serve(self):
        url, data = urlsplit(self.path), b"".join(self._chunks())
        scheme, _, token = self.headers.get("Authorization", "").partition(" ")
        self.server.tokens.append(base64.b64decode(token).decode().partition(":")[2] if scheme == "Basic" else token)
        if self.server.tokens[-1] != TOKEN:
            status, body, headers = refusal(401, "Bad credentials", {"WWW-Authenticate": 'Basic realm="GitHub"'})
        elif url.path.startswith("/api/"):
            query = dict(parse_qsl(url.query))
            status, body, headers = self.server.answer(self.command, url.path, query, data and json.loads(data))
        else:
            status, body, headers = self._git(url, data)
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in ({"Content-Type": "application/json", "Content-Length": len(body)} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST = do_PATCH = serve

    def _chunks(self):
        yield self.rfile.read(int(self.headers.get("Content-Length", 0)))
        more = self.headers.get("Transfer-Encoding") == "chunked"
        while more:
            yield (more := self.rfile.read(int(self.rfile.readline(), 16)))
            self.rfile.readline()

    def _git(self, url, data):
        env = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(self.server.folder),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "someone",
            "REQUEST_METHOD": self.command,
            "PATH_INFO": url.path,
            "QUERY_STRING": url.query,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
        }
        output = subprocess.run(["git", "http-backend"], input=data, env=env, capture_output=True, check=False).stdout
        head, _, body = output.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        return int(headers.pop("Status", "200")[:3]), body, headers
