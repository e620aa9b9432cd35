"""Moves each module off a deprecated call, on a branch of its own, then merges the branches."""

import asyncio
from pathlib import Path

OLD, NEW = "datetime.utcnow()", "datetime.now(timezone.utc)"
TESTS = "python3 -m pytest -q"


async def migrate(path):
    prompt = f"Migrate {path}: replace {OLD} with {NEW}, and mend what relied on a naive value. Change no other module."
    return await agent(prompt, phase="migrate", label=path, mode="lite", checks=[f"! grep -nF '{OLD}' '{path}'", TESTS])


async def main():
    await register_workflow(
        {"name": "migration", "description": f"Replace {OLD}", "phases": [{"title": "migrate"}, {"title": "merge"}]}
    )
    paths = [str(path) for path in sorted(Path().rglob("*.py")) if OLD in path.read_text(errors="replace")]
    branches = [result["branch"] for result in await pipeline(paths, migrate) if result and result["branch"]]
    if branches:
        prompt = f"Merge these branches of origin, and resolve any conflict: {' '.join(branches)}"
        log((await agent(prompt, phase="merge", checks=[TESTS]))["branch"])


asyncio.run(main())
