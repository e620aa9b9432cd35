"""Audits each module, fixes what is found, and has fresh eyes verify each fix. No module waits for another."""

import asyncio
from pathlib import Path

FLAWS = {
    "type": "object",
    "required": ["flaws"],
    "properties": {"flaws": {"type": "array", "items": {"type": "string"}}},
}
VERDICT = {
    "type": "object",
    "required": ["fixed", "why"],
    "properties": {"fixed": {"type": "boolean"}, "why": {"type": "string"}},
}


async def audit(path):
    prompt = f"Audit {path} for errors that are swallowed or input that goes unchecked. Change nothing."
    flaws = (await agent(prompt, phase="audit", label=path, schema=FLAWS, mode="lite"))["flaws"]
    return {"path": path, "flaws": flaws} if flaws else None


async def fix(item):
    prompt = f"Fix these in {item['path']}, each with a test: {item['flaws']}"
    branch = (await agent(prompt, phase="fix", label=item["path"], checks=["python3 -m pytest -q"]))["branch"]
    return {**item, "branch": branch} if branch else None


async def verify(item):
    prompt = f"Verify by running it that {item['path']} no longer has these flaws, and change nothing: {item['flaws']}"
    verdict = await agent(prompt, phase="verify", label=item["path"], schema=VERDICT, base=item["branch"], mode="lite")
    log(f"{item['branch']}: {'fixed' if verdict['fixed'] else 'NOT fixed'}. {verdict['why']}")
    return verdict


async def main():
    phases = [{"title": "audit"}, {"title": "fix"}, {"title": "verify"}]
    await register_workflow({"name": "audit", "description": "Audit, fix and verify each module", "phases": phases})
    await pipeline([str(path) for path in sorted(Path().rglob("*.py")) if "test" not in path.name], audit, fix, verify)


asyncio.run(main())
