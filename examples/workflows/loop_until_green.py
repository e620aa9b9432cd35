"""Runs the tests itself, and hands their failures to an agent in the same tree until they pass."""

import asyncio
import subprocess

ROUNDS = 5


def failures():
    """Only the names: timings in a prompt would keep the call from being replayed."""
    tests = subprocess.run(["python3", "-m", "pytest", "-q"], capture_output=True, text=True, check=False)
    names = [line.split()[1] for line in tests.stdout.splitlines() if line.startswith(("FAILED ", "ERROR "))]
    return names or ["the test run itself"] * bool(tests.returncode)


async def main():
    await register_workflow({"name": "green", "description": "Make the tests pass", "phases": [{"title": "fix"}]})
    for number in range(1, ROUNDS + 1):
        if not (failing := failures()):
            break
        prompt = f"Mend the source, not the tests, so that these pass under pytest: {' '.join(failing[:10])}"
        try:
            await agent(prompt, phase="fix", label=f"round {number}", vm_mode="shared")
        except WorkflowAgentError as error:
            log(error)
    if failing := failures():
        raise SystemExit(f"Still failing after {ROUNDS} rounds: {failing}")
    log("The tests pass.")


asyncio.run(main())
