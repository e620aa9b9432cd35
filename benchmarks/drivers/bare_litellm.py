"""Makes plain litellm calls, so many at a time."""

import asyncio
import sys

import litellm


async def main(model: str, url: str, calls: str, concurrency: str) -> None:
    seats = asyncio.Semaphore(int(concurrency))

    async def call(number: int) -> None:
        async with seats:
            messages = [{"role": "user", "content": f"Classify item {number}."}]
            await litellm.acompletion(f"openai/{model}", messages, api_base=url, api_key="unused")

    await asyncio.gather(*map(call, range(int(calls))))


asyncio.run(main(*sys.argv[1:]))
