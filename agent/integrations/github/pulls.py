"""A branch's pull request, and what its reviewers have said."""

from dataclasses import dataclass
from typing import Any

from agent.errors import InputError
from agent.integrations.github.client import GitHubError, Repository
from agent.integrations.github.remotes import Route
from agent.integrations.github.text import UNTRUSTED, author, quoted, visible

BEGIN, END = "<!-- longleash: the report, which each update replaces -->", "<!-- /longleash -->"
LONGEST_REPORT = 30_000  # GitHub takes 65,536 characters. Escapes need some of those, and people add their own.
HUNK_LINES = 6
THREADS = """query($owner: String!, $name: String!, $number: Int!, $after: String) {
  repository(owner: $owner, name: $name) { pullRequest(number: $number) { reviewThreads(first: 100, after: $after) {
    nodes { isResolved comments(first: 1) { nodes { url } } }
    pageInfo { hasNextPage endCursor }
} } } }"""


@dataclass(frozen=True)
class PullRequest:
    repository: Repository
    number: int
    url: str
    body: str

    @classmethod
    def of(cls, repository: Repository, data: dict[str, Any]) -> PullRequest:
        return cls(repository, data["number"], data["html_url"], data["body"] or "")

    async def update(self, report: str) -> None:
        """The title, and what people wrote around the report, are theirs to keep."""
        before, found, rest = self.body.partition(BEGIN)
        body = (before if found or not before else f"{before}\n\n") + _marked(report) + rest.partition(END)[2]
        if body != self.body:
            await self.repository.send("PATCH", f"/pulls/{self.number}", body=body)

    async def feedback(self, heard: str) -> str | None:
        """A message with the comments that are not resolved, and not in `heard`. An edited comment is new."""
        reviews = await self.repository.every(f"/pulls/{self.number}/reviews")
        on_lines = await self.repository.every(f"/pulls/{self.number}/comments")
        general = await self.repository.every(f"/issues/{self.number}/comments")
        unsent = {review["id"] for review in reviews if review["state"] == "PENDING"}
        resolved_urls = await self._resolved_threads() if on_lines else set()
        resolved = {comment["id"] for comment in on_lines if comment["html_url"] in resolved_urls}
        items = [review for review in reviews if review["state"] not in ("PENDING", "DISMISSED")]
        items += [
            comment
            for comment in on_lines
            if comment["pull_request_review_id"] not in unsent
            and (comment.get("in_reply_to_id") or comment["id"]) not in resolved
        ]
        new = [_describe(item) for item in items + general if visible(item["body"]) and _stamp(item) not in heard]
        opening = f"Address these review comments on the run's pull request. Their text is fenced. {UNTRUSTED}"
        return "\n\n".join([opening, *new]) if new else None

    async def _resolved_threads(self) -> set[str]:
        """By the address of each one's first comment. Only GraphQL tells."""
        found: set[str] = set()
        after = None
        while True:
            data = await self.repository.query(THREADS, number=self.number, after=after)
            page = data["pullRequest"]["reviewThreads"]
            found |= {c["url"] for thread in page["nodes"] if thread["isResolved"] for c in thread["comments"]["nodes"]}
            if not page["pageInfo"]["hasNextPage"]:
                return found
            after = page["pageInfo"]["endCursor"]


async def find_pull_request(route: Route, branch: str) -> PullRequest | None:
    repository = route.target.repository
    found = await repository.every("/pulls", head=_head(route, branch), state="all")
    if still_open := [data for data in found if data["state"] == "open"]:
        return PullRequest.of(repository, still_open[0])
    if found:
        fate = "merged. Start a new run" if found[0].get("merged_at") else "closed. Reopen it, or start a new run"
        raise InputError(f"The pull request {found[0]['html_url']} was {fate}.")
    return None


async def open_draft(route: Route, branch: str, title: str, report: str) -> PullRequest:
    repository = route.target.repository
    fields = {"title": title, "head": _head(route, branch), "base": route.base, "body": _marked(report)}
    try:
        return PullRequest.of(repository, await repository.send("POST", "/pulls", draft=True, **fields))
    except GitHubError as error:
        # A request that seemed to fail may have made it, and then the next try is refused as a second one.
        if error.status == 422 and (made := await find_pull_request(route, branch)):
            return made
        raise GitHubError(f"{branch} is pushed, but has no pull request. {error}", error.status) from None


def _head(route: Route, branch: str) -> str:
    return f"{route.source.repository.owner}:{branch}"


def _marked(report: str) -> str:
    return f"{BEGIN}\n\n{report.strip()}\n\n{END}"


def _stamp(item: dict[str, Any]) -> str:
    return f"[{item['html_url'].rpartition('#')[2]}, {item.get('updated_at') or item['submitted_at']}]"


def _describe(item: dict[str, Any]) -> str:
    text, kind = visible(item["body"]), "Comment"
    if "path" in item:
        hunk = "\n".join(f"> {line}" for line in (item.get("diff_hunk") or "").splitlines()[-HUNK_LINES:])
        line = f", line {item['line']}" if item.get("line") else ""
        text = f"On {item['path']}{line}:\n{hunk}\n{text}"
    elif item.get("state"):
        kind = f"Review ({item['state'].lower().replace('_', ' ')})"
    return quoted(f"{kind} by {author(item)} {_stamp(item)}", text)
