"""Has each file reviewed by an agent of its own, and lists what they find."""

import asyncio
import subprocess

FINDINGS = {
    "type": "object",
    "required": ["findings"],
    "properties": {"findings": {"type": "array", "items": {"type": "string"}}},
}


async def review(path):
    prompt = f"Review {path} for bugs, and change nothing. Give each as its line and how it goes wrong; no style."
    result = await agent(prompt, phase="review", label=path, schema=FINDINGS, mode="lite", soft_time_limit_minutes=5)
    for finding in result["findings"]:
        log(f"{path}: {finding}")
    return result


async def main():
    await register_workflow({"name": "review", "description": "Review each file", "phases": [{"title": "review"}]})
    paths = subprocess.check_output(["git", "ls-files", "*.py"], text=True).splitlines()
    results = await pipeline(paths, review)
    log(f"{sum(len(result['findings']) for result in results if result)} findings in {len(paths)} files")


asyncio.run(main())
