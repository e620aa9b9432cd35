"""Splits a question about the repo into parts, looks into each, and writes one answer. It changes nothing."""

import asyncio

QUESTION = "How does a request get from the entry point to storage, and where can it be lost?"
PARTS = {
    "type": "object",
    "required": ["parts"],
    "properties": {"parts": {"type": "array", "items": {"type": "string"}, "maxItems": 8}},
}
ANSWER = {"type": "object", "required": ["answer"], "properties": {"answer": {"type": "string"}}}


async def look_into(part):
    prompt = f"Answer from the code, citing files and lines, and change nothing: {part}"
    return await agent(prompt, phase="read", schema=ANSWER, mode="lite")


async def main():
    phases = [{"title": "split"}, {"title": "read"}, {"title": "write"}]
    await register_workflow({"name": "research", "description": QUESTION, "phases": phases})
    split = await agent(f"Split into independent questions: {QUESTION}", phase="split", schema=PARTS, mode="lite")
    findings = [found["answer"] for found in await pipeline(split["parts"], look_into) if found]
    prompt = f"Write one answer to: {QUESTION}\nCheck any point on which these findings disagree:\n" + "\n".join(
        findings
    )
    log((await agent(prompt, phase="write", schema=ANSWER))["answer"])


asyncio.run(main())
