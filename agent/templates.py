"""Prompts and reports are template files beside the code that uses them."""

from functools import cache
from pathlib import Path

lazy import jinja2


def render(name: str, /, **variables: object) -> str:
    """Fills the template at `name`, a path inside the package. A variable that is missing is an error."""
    return _environment().get_template(name).render(variables).strip()


@cache
def _environment() -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
