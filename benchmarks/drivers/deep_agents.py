"""The default deep agent with a local shell, checkpointed in SQLite."""

import os
import sys

from deepagents import create_deep_agent
from deepagents.backends import LocalShellBackend
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite import SqliteSaver

model_name, url, ticket, state = sys.argv[1:]
model = ChatOpenAI(model=model_name, base_url=url, api_key="unused", use_responses_api=False)
backend = LocalShellBackend(root_dir=os.getcwd(), virtual_mode=True, inherit_env=True)
with SqliteSaver.from_conn_string(f"{state}/checkpoints.db") as checkpointer:
    create_deep_agent(model, backend=backend, checkpointer=checkpointer).invoke(
        {"messages": [{"role": "user", "content": ticket}]},
        {"configurable": {"thread_id": "job"}, "recursion_limit": 100_000},
    )
