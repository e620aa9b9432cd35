"""JSON schemas: a caller's are checked and enforced here, and all are flattened into what providers accept."""

import json
from collections.abc import Callable
from itertools import islice
from typing import Any

lazy from jsonschema import Draft202012Validator, SchemaError
lazy from jsonschema.protocols import Validator
lazy from jsonschema.validators import validator_for
lazy from referencing import Registry, Resource
lazy from referencing.exceptions import Unresolvable
lazy from referencing.jsonschema import DRAFT202012

from agent.errors import InputError

Schema = dict[str, Any]

HOLDS_SCHEMAS = {
    *("items", "prefixItems", "additionalItems", "unevaluatedItems", "contains"),
    *("additionalProperties", "unevaluatedProperties", "propertyNames"),
    *("allOf", "anyOf", "oneOf", "not", "if", "then", "else"),
}
HOLDS_NAMED_SCHEMAS = {"properties", "patternProperties", "dependentSchemas", "dependencies"}
BOOKKEEPING = {"$schema", "$id", "$anchor", "$comment", "$defs", "definitions", "$ref"}
MOST_PARTS = 5000


# Limits that no model runs into by accident are enforced all the same, and named when they are broken.
UNSAID = ("title", "$defs", "minLength", "maxLength", "maxItems")


def check_schema(schema: object) -> None:
    """Raises InputError unless `schema` can be shown to a model and enforced."""
    if not isinstance(schema, dict):
        raise InputError('The schema must be a JSON object, such as {"type": "object", "properties": {...}}.')
    try:
        json.dumps(schema, allow_nan=False)
        validator(schema).check_schema(schema)
        inlined(schema)
        # A reference that leads straight back to itself is well-formed, and never finishes validating.
        violations(schema, {})
    except SchemaError as error:
        raise InputError(f"The schema is not valid at {error.json_path}: {error.message[:200]}. Mend it.") from None
    except Unresolvable as error:
        raise InputError(f"The schema refers to {error.ref}, which is not in it. Put that part under $defs.") from None
    except RecursionError:
        raise InputError("The schema is nested too deeply, or a $ref leads only to itself. Simplify it.") from None
    except (TypeError, ValueError, AttributeError) as error:
        raise InputError(f"The schema is not valid: {error}. Mend it.") from None


def validator(schema: Schema) -> Validator:
    # Without a registry of its own, jsonschema would fetch a remote $ref.
    return validator_for(schema, Draft202012Validator)(schema, registry=Registry())


def violations(schema: Schema, value: Any, name: str = "$") -> list[str]:
    errors = islice(validator(schema).iter_errors(value), 8)
    return [f"{name}{error.json_path[1:]}: {shortened(error.message)}" for error in errors]


def shortened(message: str) -> str:
    """jsonschema quotes the whole value first and gives the reason last."""
    return message if len(message) <= 300 else f"{message[:100]} … {message[-200:]}"


def inlined(schema: Schema) -> Schema:
    """`schema` with each $ref replaced by its target. Where it recurses, the inner copy is only outlined."""
    root = Resource.from_contents(schema, DRAFT202012)
    parts = 0

    def expand(part: Schema, resolver: Any, within: tuple[int, ...]) -> Schema:
        nonlocal parts
        parts += 1
        if parts > MOST_PARTS:
            raise InputError(f"The schema has more than {MOST_PARTS:,} parts once its $refs are followed. Simplify it.")
        if id(part) in within:
            outline = {"type": part["type"]} if "type" in part else {}
            return outline | {"description": "Recursive: the same shape as the enclosing one."}
        within = (*within, id(part))
        resolver = resolver.in_subresource(DRAFT202012.create_resource(part))
        own = {key: value for key, value in part.items() if key not in BOOKKEEPING}
        own = with_children(own, lambda child: expand(child, resolver, within))
        if "$ref" not in part:
            return own
        target = resolver.lookup(part["$ref"])
        return expand(target.contents, target.resolver, within) | own if isinstance(target.contents, dict) else own

    return expand(schema, Registry().resolver_with_root(root), ())


def own_schema(schema: Schema, definitions: Schema | None = None) -> Schema:
    """A pydantic model's schema in as few tokens as say the same: no titles, no $refs, no spelled-out nulls."""
    definitions = schema.get("$defs", {}) if definitions is None else definitions
    if name := schema.get("$ref", "").rpartition("/")[2]:
        others = {key: value for key, value in definitions.items() if key != name}
        siblings = {key: value for key, value in schema.items() if key != "$ref"}
        return own_schema(definitions.get(name, {"type": "object"}) | siblings, others)
    schema = with_children(schema, lambda child: own_schema(child, definitions))
    options = [option for option in schema.get("anyOf", []) if option != {"type": "null"}]
    if len(options) == 1:
        del schema["anyOf"]
        schema = options[0] | schema
    if schema.get("default") in (None, "", [], {}, False):
        schema.pop("default", None)
    if schema.get("additionalProperties") is False:
        del schema["additionalProperties"]
    return {key: value for key, value in schema.items() if key not in UNSAID}


def with_children(schema: Schema, change: Callable[[Schema], Schema]) -> Schema:
    """A copy with `change` applied to each schema directly inside. Names and constants are left alone."""

    def visit(value: Any) -> Any:
        if isinstance(value, list):
            return [visit(item) for item in value]
        return change(value) if isinstance(value, dict) else value

    changed = dict(schema)
    for key, value in schema.items():
        if key in HOLDS_SCHEMAS:
            changed[key] = visit(value)
        elif key in HOLDS_NAMED_SCHEMAS:
            changed[key] = {name: visit(child) for name, child in value.items()}
    return changed
