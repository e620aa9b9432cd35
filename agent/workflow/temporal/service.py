"""What Temporal sees: for each call, a workflow of one activity, whose payloads are names and never contents."""

import asyncio
import os
import socket
from dataclasses import dataclass
from datetime import timedelta
from importlib.metadata import version
from typing import Literal, TypedDict

from temporalio import workflow
from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
from temporalio.client import Client
from temporalio.common import RetryPolicy
from temporalio.envconfig import ClientConfig
from temporalio.service import RPCError

from agent.errors import InputError
from agent.workflow.budget import LONGEST

VERSION = version("longleash")
CHILD, ATTEMPT = "longleash-child", "longleash-attempt"
DEFAULT_QUEUE = "longleash"
MOST_ATTEMPTS = 5
PATIENCE = timedelta(seconds=15)

Outcome = Literal["halted", "out of allowance", "handed back"]


class Job(TypedDict):
    """Where a worker finds a child's order."""

    version: str
    remote: str
    workflow: str
    origin: str
    object_format: str
    child: str
    heartbeat_timeout: float


@workflow.defn(name=CHILD, sandboxed=False)
class Child:
    @workflow.run
    async def run(self, job: Job) -> str:
        while True:
            outcome: str = await workflow.execute_activity(
                ATTEMPT,
                job,
                start_to_close_timeout=timedelta(seconds=LONGEST),
                heartbeat_timeout=timedelta(seconds=job["heartbeat_timeout"]),
                retry_policy=RetryPolicy(maximum_attempts=MOST_ATTEMPTS),
                cancellation_type=workflow.ActivityCancellationType.WAIT_CANCELLATION_COMPLETED,
            )
            if outcome != "handed back" or workflow.cancellation_reason() is not None:
                return outcome


def identity() -> str:
    return f"{os.getpid()}@{socket.gethostname()} (Longleash {VERSION})"


@dataclass(frozen=True)
class Service:
    client: Client
    address: str
    queue: str

    @classmethod
    async def connect(cls, address: str) -> Service:
        """All but the address comes from Temporal's own variables and its temporal.toml."""
        try:
            config = ClientConfig.load_client_connect_config()
            config["target_host"] = address
            async with asyncio.timeout(PATIENCE.total_seconds()):
                client = await Client.connect(**config, identity=identity())
                service = cls(client, address, os.environ.get("TEMPORAL_TASK_QUEUE") or DEFAULT_QUEUE)
                await service.workers()  # which fails on a wrong namespace or key
        except (RuntimeError, ValueError, OSError, RPCError) as error:
            cause = " ".join(str(error).split())[:400] or "it did not answer"
            raise InputError(
                f"Cannot use the Temporal server at {address}: {cause}. Check the address and the TEMPORAL_ variables."
            ) from None
        return service

    def __str__(self) -> str:
        return f"the task queue {self.queue!r} of the namespace {self.client.namespace!r} at {self.address}"

    async def workers(self) -> list[str]:
        """Those that the server has heard from lately. A worker polls for workflow tasks even when it is full."""
        request = DescribeTaskQueueRequest(
            namespace=self.client.namespace,
            task_queue=TaskQueue(name=self.queue),
            task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_WORKFLOW,
        )
        answer = await self.client.workflow_service.describe_task_queue(request, timeout=PATIENCE)
        return [poller.identity for poller in answer.pollers]
