"""The OpenHands SDK's default agent, with its condenser and without its browser, saving each event."""

import os
import sys

from openhands.sdk import LLM, Conversation
from openhands.tools.preset.default import get_default_agent

model_name, url, ticket, state = sys.argv[1:]
llm = LLM(model=f"openai/{model_name}", base_url=url, api_key="unused", usage_id="agent")
conversation = Conversation(
    get_default_agent(llm, cli_mode=True),
    workspace=os.getcwd(),
    persistence_dir=state,
    max_iteration_per_run=100_000,
    visualizer=None,
)
try:
    conversation.send_message(ticket)
    conversation.run()
finally:
    conversation.close()
