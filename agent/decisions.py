"""The decisions that both roles can hand to the runner."""

from typing import Any, Literal

from pydantic import BaseModel, Field

from agent.config import Text, Texts


class AskUser(BaseModel):
    question: Text
    guess: str | None = Field(None, description="What you will assume if nobody answers")


class Conclude(BaseModel):
    status: Literal["done", "failed"]
    summary: Text
    output: Any = None
    guesses: Texts = []
