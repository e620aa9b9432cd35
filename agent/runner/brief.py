"""The repo brief: what code can tell both roles about the repo, so that neither spends turns finding it out."""

import re
from collections import Counter, defaultdict

from agent.llm import clip_tokens, count_tokens
from agent.memory.layers import Shares
from agent.runner.groundwork import Groundwork, files_in
from agent.runner.state import RunState
from agent.sandbox.browser import PAGE_CHECK_HINT
from agent.templates import render

PAGE_SUFFIXES = {".html", ".htm", ".jsx", ".tsx", ".vue", ".svelte", ".erb", ".astro"}
PAGE_WORDS = re.compile(r"\b(page|browser|front-?end|html|ui|web)\b", re.IGNORECASE)
MOST_NAMED = 20
NETWORKS = {"none": "none", "public": "public hosts", "granted": "only hosts that the user grants"}


def brief(ground: Groundwork, state: RunState, shares: Shares) -> str:
    ticket = state.started.ticket
    if shares.outline not in ground.outlines:
        ground.outlines[shares.outline] = outline(files_in(ground.files, ground.repo.subfolder), shares.outline)
    shown = ground.outlines[shares.outline]
    names = [name for name in dict.fromkeys(re.findall(r"[\w.-]*\w", ticket)) if "." in name and name not in shown]
    skills = [f"- {s.name}{' (a workflow)' * s.has_workflow}: {s.description}" for s in ground.skills]
    return render(
        "runner/brief.md",
        subfolder=ground.repo.subfolder,
        outline=shown,
        named=[*ground.files_by_name.get(name, []) for name in names][:MOST_NAMED],
        repo_checks=ground.repo_checks,
        environment=ground.environment,
        settings=state.settings,
        conditions=conditions(state),
        page_check_hint=PAGE_CHECK_HINT if PAGE_WORDS.search(ticket) or ground.suffixes & PAGE_SUFFIXES else "",
        skills=clip_tokens("\n".join(skills), shares.notes),
        instructions=clip_tokens(ground.instructions, shares.instructions),
    )


def conditions(state: RunState) -> list[str]:
    """The lines of the brief that may change while a conversation is open: setup ends late, and hosts are granted."""
    lines = []
    if state.setup and not state.setup.problems:
        lines.append("Setup ran again, and succeeded.")
    for problem in state.setup.problems[:3] if state.setup else []:
        what, _, output = problem.partition("\n")
        lines.append(" ".join([what[:500], *output[-300:].split()]))
    settings = state.settings
    hosts = ", ".join(dict.fromkeys(settings.allow_hosts + state.granted)) if settings.network != "none" else ""
    return [*lines, f"Network: {NETWORKS[settings.network]}{f' (so far {hosts})' * bool(hosts)}."]


def outline(files: list[str], limit: int) -> str:
    """A line a folder, with as much detail as fits: all names, then a few a folder, then fewer levels."""
    folders: dict[str, list[str]] = defaultdict(list)
    for path in files:
        folder, _, name = path.rpartition("/")
        folders[folder].append(name)
    for names in folders.values():
        names.sort(key=lambda name: name.startswith("."))
    for depth, most in ((99, 200), (99, 25), (3, 12), (2, 25), (2, 6), (1, 25)):
        lines = _folder_lines(folders, depth, most)
        if sum(map(len, lines)) < 8 * limit and count_tokens(text := "\n".join(lines)) <= limit:
            return text
    return clip_tokens("\n".join(lines[:limit]), limit)


def _folder_lines(folders: dict[str, list[str]], depth: int, most: int) -> list[str]:
    counts: Counter[str] = Counter()
    for folder, names in folders.items():
        counts["/".join(folder.split("/")[:depth])] += len(names)
    lines = []
    for folder, count in sorted(counts.items()):
        listed = folders.get(folder, [])[:most]
        more = count - len(listed)
        lines.append(" ".join([f"{folder or '.'}/:", *listed] + [f"(+{more})"] * bool(more)))
    return lines
