"""An issue, as a ticket."""

import re

from agent.errors import InputError
from agent.integrations.github.client import Repository
from agent.integrations.github.text import INVISIBLE, UNTRUSTED, author, quoted, visible

ISSUE_URL = re.compile(
    r"https://(www\.(?=github\.com/))?(?P<host>[a-z0-9.-]+(:\d+)?)/(?P<owner>\w[\w.-]*)/(?P<name>[\w.-]+)"
    r"/issues/(?P<number>\d+)/?([?#]\S*)?",
    re.IGNORECASE | re.ASCII,
)
SOURCE = "Resolve the GitHub issue "
# About 25,000 tokens, which every request of the run pays for.
LONGEST_THREAD = 100_000


async def read_issue(url: str) -> tuple[str, list[str]]:
    """The ticket, and what the user should be told about it."""
    if not (parts := ISSUE_URL.fullmatch(url.strip())):
        raise InputError(f"{url[:200]} is not a GitHub issue. Give one like https://github.com/OWNER/REPO/issues/12.")
    repository, path = Repository(parts["host"].lower(), parts["owner"], parts["name"]), f"/issues/{parts['number']}"
    issue = await repository.get(path)
    if "pull_request" in issue:
        raise InputError(f"{url} is a pull request. For a run's own, use `agent pr RUN --address-reviews`.")
    thread = await repository.every(f"{path}/comments") if issue["comments"] else []
    body = quoted(f"Opened by {author(issue)}", visible(issue["body"]) or "(no description)")
    comments = [quoted(f"Comment by {author(one)}", text) for one in thread if (text := visible(one["body"]))]

    notices = ["The issue is closed."] if issue["state"] == "closed" else []
    if dropped := _drop_middle(comments, LONGEST_THREAD - len(body)):
        notices.append(f"The issue's thread is too long, so {dropped} comments from its middle were left out.")
    title = " ".join(INVISIBLE.sub("", issue["title"]).split()) or "Untitled"
    frame = f"{SOURCE}{issue['html_url']}, whose title is above and whose text is fenced below. {UNTRUSTED}"
    return "\n\n".join([title, frame, body, *comments, *notices]), notices


def issue_of(ticket: str) -> str | None:
    """The address of the issue that a ticket was made from."""
    frame = "".join(ticket.split("\n", 3)[2:3])
    found = ISSUE_URL.match(frame, len(SOURCE)) if frame.startswith(SOURCE) else None
    return found[0] if found else None


def _drop_middle(comments: list[str], room: int) -> int:
    """A thread's first comments tend to state the problem, and its last what was decided."""
    count, size = len(comments), sum(map(len, comments))
    while comments and size > room:
        size -= len(comments.pop(len(comments) // 2))
    return count - len(comments)
