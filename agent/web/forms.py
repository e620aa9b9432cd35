"""What the browser sends: a form's fields as JSON, or a query."""

from typing import Any, Self

from pydantic import BaseModel, ValidationError, model_validator
from starlette.requests import Request

from agent.errors import InputError, explain

LARGEST_BODY = 4_000_000


class Form(BaseModel):
    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, fields: Any) -> Any:
        """A field that is left empty takes its default."""
        return {name: value for name, value in fields.items() if value != ""} if isinstance(fields, dict) else fields

    @classmethod
    async def sent(cls, request: Request) -> Self:
        body = bytearray()
        async for chunk in request.stream():
            body += chunk
            if len(body) > LARGEST_BODY:
                raise InputError(f"That is more than {LARGEST_BODY // 10**6} MB of text. Shorten it.")
        try:
            return cls.model_validate_json(body) if body else cls.model_validate(dict(request.query_params))
        except ValidationError as error:
            raise InputError(f"{explain(error)}.") from None


def lines(text: str) -> list[str]:
    return [line.strip() for line in text.splitlines() if line.strip()]
